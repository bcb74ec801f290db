#include "catalog/locality.h"

#include <algorithm>

#include "catalog/locality_prover.h"

namespace shoal::catalog {
namespace {

using locality::looks_at_shards;
using locality::Verdict;

class LocalityJudge {
 public:
  explicit LocalityJudge(Catalog& catalog) : catalog_(catalog), prover_(catalog) {
    for (auto& [schema_name, schema] : catalog.schemas) {
      for (auto& [name, relation] : schema.relations) relations_.push_back(&relation);
    }
  }

  void run() {
    if (std::ranges::count(relations_, Distribution::sharded, &Relation::distribution) == 0) return;
    for (auto& [name, function] : catalog_.functions) find_sharded_overloads(function);
    for (const Relation* table : relations_) judge(*table);
    for (bool grew = true; grew;) {
      grew = false;
      for (auto& [code, verdict] : verdicts_) grew |= inherit(verdict);
    }
    for (auto& [name, function] : catalog_.functions) {
      for (Routine& routine : function.routines) {
        if (!routine.key_table || !routine.uses_sharded) continue;
        Verdict verdict = prover_.judge_function(routine);
        inherit(verdict);
        routine.stray = verdict.stray;
        routine.moves_rows = !verdict.moved.empty();
      }
    }
    for (Relation* table : relations_) table->code.fires_once = events_fired_once(*table);
    for (Relation* table : relations_) store(*table);
  }

 private:
  void find_sharded_overloads(Function& function) const {
    if (!looks_at_shards(function.effects)) return;
    for (Routine& routine : function.routines) {
      routine.uses_sharded = std::ranges::any_of(routine.code, [this](const std::string& code) {
        return looks_at_shards(effects_of_code(code, catalog_));
      });
    }
  }

  // The guard would let only some of an unsharded table's inserts into sharded ones pass.
  Verdict judge_unsharded(const Relation& table, const std::vector<std::string>& code) const {
    const auto uses_sharded = [this](const std::string& sql) {
      return effects_of_code("SELECT " + sql, catalog_).uses_sharded;
    };
    const bool strays =
        table.kind != RelationKind::table ||
        (table.distribution != Distribution::sharded && std::ranges::any_of(code, uses_sharded));
    return {strays ? "Code of \"" + table.name + "\", which is not a sharded table, uses one."
                   : ""};
  }

  void judge(const Relation& table) {
    for (const Policy& policy : table.code.policies) {
      if (!looks_at_shards(policy.judgement.effects)) continue;
      Verdict& verdict = verdicts_[&policy.judgement] = judge_unsharded(table, {policy.sql});
      verdict.add(prover_.judge_expression(table, policy.sql, true));
    }
    for (std::size_t i = 0; i < kWrites.size(); ++i) {
      const Judgement& write = table.code.writes[i];
      if (looks_at_shards(write.effects)) verdicts_[&write] = judge_write(table, kWrites[i]);
    }
  }

  Verdict judge_write(const Relation& table, Event event) {
    const TableCode& code = table.code;
    std::vector<std::string> pieces = code.on_write;
    std::erase_if(pieces, [&](const std::string& sql) { return !code.runs(sql, event); });
    Verdict verdict = judge_unsharded(table, pieces);
    if (!verdict.stray.empty()) return verdict;
    for (const Reach& reach : code.reaches) {
      if (reach.cause == event) verdict.tables.emplace(prover_.find(reach.table), reach.events);
    }
    for (const Trigger& trigger : code.triggers) {
      if ((trigger.events & event) != 0) verdict.add(prover_.judge_trigger(trigger));
    }
    for (const std::string& sql : pieces) {
      if (std::ranges::count(code.triggers, sql, &Trigger::call) == 0)
        verdict.add(prover_.judge_expression(table, sql, false));
    }
    return verdict;
  }

  // Takes on what is known of the tables whose code it runs. Says whether any of that is new.
  bool inherit(Verdict& verdict) const {
    if (!verdict.stray.empty()) return false;
    const std::size_t known = verdict.moved.size() + verdict.found_by_id.size();
    Verdict inherited;
    for (const auto& [table, events] : verdict.tables) {
      if (table != nullptr) {
        inherited.add(verdict_of(*table, events));
        continue;
      }
      for (const Relation* any : relations_) {
        if (any->distribution == Distribution::sharded) inherited.add(verdict_of(*any, events));
      }
    }
    inherited.tables.clear();
    verdict.add(inherited);
    for (const Oid table : verdict.moved) {
      if (!verdict.stray.empty() || !verdict.found_by_id.contains(table)) continue;
      verdict.stray = "It may change the shard key of \"" + prover_.find(table)->name +
                      "\", and also finds rows of it without naming that key.";
    }
    return !verdict.stray.empty() || verdict.moved.size() + verdict.found_by_id.size() > known;
  }

  // kSelect stands for the policies.
  Verdict verdict_of(const Relation& table, unsigned events) const {
    Verdict all;
    const auto add = [&](const Judgement& code) {
      if (const auto found = verdicts_.find(&code); found != verdicts_.end())
        all.add(found->second);
    };
    for (const Policy& policy : table.code.policies) {
      if ((events & kSelect) != 0) add(policy.judgement);
    }
    for (std::size_t i = 0; i < kWrites.size(); ++i) {
      if ((events & kWrites[i]) != 0) add(table.code.writes[i]);
    }
    return all;
  }

  unsigned events_fired_once(const Relation& table) {
    if (table.distribution != Distribution::sharded) return 0;
    unsigned events = statement_events(table);
    for (const Reach& reach : table.code.reaches) {
      if (reach.cause == kDelete &&
          (statement_events(*prover_.find(reach.table)) & reach.events) != 0)
        events |= kDelete;
    }
    // A row arrives too late for the triggers that its new shard fires.
    for (const Event event : kWrites) events |= verdict_of(table, event).moved.empty() ? 0U : event;
    return events;
  }

  // Those with triggers that must see the whole statement.
  unsigned statement_events(const Relation& table) {
    unsigned events = 0;
    for (const Trigger& trigger : table.code.triggers) {
      const bool sees_statement = !trigger.for_each_row || !trigger.transition_tables.empty();
      if (trigger.events != 0 && sees_statement && !prover_.works_row_by_row(trigger))
        events |= trigger.events;
    }
    return events;
  }

  void store(Relation& table) const {
    const bool is_table = table.kind == RelationKind::table;
    if (is_table) table.on_read = table.on_write = {};
    const auto store_in = [&](Judgement& code, Effects& all) {
      if (const auto found = verdicts_.find(&code); found != verdicts_.end()) {
        code.stray = found->second.stray;
        if (!code.stray.empty()) code.stray += unfollowed_keys(table);
        if (!is_table) return;
        code.effects.uses_sharded = !code.stray.empty();
        code.effects.sends_errands |= std::exchange(code.effects.dynamic_sql, false);
      }
      all.add(code.effects);
    };
    for (Policy& policy : table.code.policies) store_in(policy.judgement, table.on_read);
    for (Judgement& write : table.code.writes) store_in(write, table.on_write);
  }

  // Sentences for the table's tenant-local keys that no proof may use.
  std::string unfollowed_keys(const Relation& table) const {
    std::string sentences;
    for (const Relation* child : relations_) {
      for (const ForeignKey& key : child->foreign_keys) {
        if (key.crosses_shards || key.same_key || (child != &table && key.parent != table.oid))
          continue;
        sentences += " Foreign key \"" + key.name +
                     "\" is not valid, is disabled, or has a row whose parent is missing or has "
                     "another shard key.";
      }
    }
    return sentences;
  }

  Catalog& catalog_;
  locality::Prover prover_;
  std::vector<Relation*> relations_;
  std::map<const Judgement*, Verdict> verdicts_;
};

}  // namespace

void derive_locality(Catalog& catalog) {
  LocalityJudge(catalog).run();
}

}  // namespace shoal::catalog
