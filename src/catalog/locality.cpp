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
      for (auto& [code, verdict] : verdicts_) grew |= inherit_stray(verdict);
    }
    for (auto& [name, function] : catalog_.functions) {
      for (Routine& routine : function.routines) {
        if (!routine.key_table || !routine.uses_sharded) continue;
        Verdict verdict = prover_.judge_function(routine);
        inherit_stray(verdict);
        routine.stray = verdict.stray;
      }
    }
    for (Relation* table : relations_) table->code.fires_once = events_fired_once(*table);
    for (Relation* table : relations_) {
      table->code.read_stray = store(*table, false, table->on_read);
      table->code.write_stray = store(*table, true, table->on_write);
    }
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
    if (looks_at_shards(table.on_read)) {
      Verdict& reading = verdicts_[{&table, false}] = judge_unsharded(table, table.read_code);
      for (const std::string& sql : table.read_code)
        reading.add(prover_.judge_expression(table, sql, true));
    }
    if (!looks_at_shards(table.on_write)) return;
    Verdict& writing = verdicts_[{&table, true}] = judge_unsharded(table, table.code.on_write);
    if (!writing.stray.empty()) return;
    for (const Oid reached : table.code.reaches) {
      if (const Relation* other = prover_.find(reached)) writing.tables.emplace(other, true);
    }
    const std::vector<Trigger>& triggers = table.code.triggers;
    for (const Trigger& trigger : triggers) {
      if (trigger.events != 0) writing.add(prover_.judge_trigger(trigger));
    }
    for (const std::string& sql : table.code.on_write) {
      if (std::ranges::count(triggers, sql, &Trigger::call) == 0)
        writing.add(prover_.judge_expression(table, sql, false));
    }
  }

  // Takes on the stray of a table whose code it runs. Says whether it has newly done so.
  bool inherit_stray(Verdict& verdict) const {
    if (!verdict.stray.empty()) return false;
    const auto inherit = [&](const Relation* table, bool written) {
      const auto found = verdicts_.find({table, written});
      if (found != verdicts_.end() && verdict.stray.empty()) verdict.stray = found->second.stray;
    };
    for (const auto& [table, written] : verdict.tables) {
      inherit(table, false);
      inherit(table, written);
    }
    if (verdict.tables.contains({nullptr, true})) {
      for (const Relation* table : relations_) {
        if (table->distribution == Distribution::sharded) inherit(table, true);
      }
    }
    return !verdict.stray.empty();
  }

  unsigned events_fired_once(const Relation& table) {
    if (table.distribution != Distribution::sharded) return 0;
    unsigned events = 0;
    std::set<const Relation*> seen{&table};
    for (std::vector pending{&table}; !pending.empty();) {
      const Relation& next = *pending.back();
      pending.pop_back();
      for (const Trigger& trigger : next.code.triggers) {
        const bool sees_statement = !trigger.for_each_row || !trigger.transition_tables.empty();
        if (trigger.events == 0 || !sees_statement || prover_.works_row_by_row(trigger)) continue;
        // A cascade may turn one event into another.
        const bool cascades = &next != &table && (trigger.events & (kUpdate | kDelete)) != 0;
        events |= &next == &table ? trigger.events : cascades ? kDelete : 0U;
      }
      for (const Oid oid : next.code.reaches) {
        const Relation* reached = prover_.find(oid);
        if (reached != nullptr && seen.insert(reached).second) pending.push_back(reached);
      }
    }
    return events;
  }

  std::string store(const Relation& table, bool written, Effects& effects) const {
    const auto found = verdicts_.find({&table, written});
    if (found == verdicts_.end()) return "";
    const std::string& stray = found->second.stray;
    if (table.kind != RelationKind::table) return stray;
    effects.uses_sharded = !stray.empty();
    effects.sends_errands |= std::exchange(effects.dynamic_sql, false);
    return stray.empty() ? stray : stray + unfollowed_keys(table);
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
  std::map<std::pair<const Relation*, bool>, Verdict> verdicts_;  // By table, and whether written.
};

}  // namespace

void derive_locality(Catalog& catalog) {
  LocalityJudge(catalog).run();
}

}  // namespace shoal::catalog
