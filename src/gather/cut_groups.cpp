// The shards answer a SELECT's FROM and WHERE, and add up what they can.

#include <fmt/format.h>

#include <algorithm>

#include "gather/aggregates.h"
#include "gather/core.h"
#include "gather/dependents.h"

namespace shoal::gather {
namespace {

using sql::ExprKind;

const SplitAggregate* find_split(const sql::Expr& call, const Statement& statement) {
  const catalog::Function* function = statement.names().catalog().find_function(call.text);
  const bool builtin =
      call.schema.empty() ? function != nullptr && function->builtin : call.schema == "pg_catalog";
  const auto* found = std::ranges::find(kSplitAggregates, call.text, &SplitAggregate::name);
  return builtin && found != std::end(kSplitAggregates) ? found : nullptr;
}

bool holds_only_columns(const sql::Expr& item, const Statement& statement) {
  if (item.kind != ExprKind::grouping_set && item.kind != ExprKind::row) {
    return field_of(item, statement) != nullptr;
  }
  return std::ranges::all_of(
      item.args, [&](const auto& member) { return holds_only_columns(member, statement); });
}

sql::Range groups_of(const sql::Outline& outline) {
  return {outline.group_by.front().begin, outline.group_by.back().end};
}

}  // namespace

// Each shard groups by the keys of GROUP BY, and by the arguments of DISTINCT aggregates.
class Cutter::Grouping {
 public:
  Grouping(const Select& select, const Statement& statement, Core& core)
      : select_(select), statement_(statement), core_(core) {}

  bool split() {
    if (!core_.ship_stars()) return false;
    const std::size_t stars = core_.width();
    if (!ship_keys()) return false;
    const std::set<std::size_t> keys = shard_keys_;
    reuse_keys();
    if (!std::ranges::all_of(select_.facts.aggregates,
                             [this](auto* call) { return ship_aggregate(*call); }) ||
        !core_.ship_uses()) {
      return false;
    }
    if (core_.width() == 0) core_.add("", "pg_catalog.count(*)", "");
    // Any other column depends on a primary key, or the shards reject it.
    std::set<std::size_t> others;
    for (std::size_t column = 0; column < stars; ++column) others.insert(column);
    for (const std::size_t column : core_.used) others.insert(column);
    for (const std::size_t column : others) {
      if (keys.contains(column)) continue;
      if (select_.outline.group_by.empty()) return false;
      core_.edits.add_after(groups_of(select_.outline), ", " + core_.reference(column));
    }
    return true;
  }

  std::string clause() const {
    std::string text;
    for (const std::size_t key : shard_keys_) {
      text += fmt::format("{}{}", text.empty() ? " GROUP BY " : ", ", key + 1);
    }
    return text;
  }

 private:
  // As a shipped column, the value would no longer outrank the collations that it meets.
  bool names_collation(sql::Range range) const {
    for (std::size_t token = range.begin; token < range.end; ++token) {
      if (statement_.tokens().is_keyword(token, "collate")) return true;
    }
    return false;
  }

  bool ship_keys() {
    for (std::size_t i = 0; i < select_.query.group_by.size(); ++i) {
      const sql::Expr& item = select_.query.group_by[i];
      sql::Range range = select_.outline.group_by[i];
      if (item.kind == ExprKind::grouping_set || item.kind == ExprKind::row) {
        if (!holds_only_columns(item, statement_)) return false;
        for (const Use& use : statement_.uses_in(range)) shard_keys_.insert(core_.add_use(use));
        continue;
      }
      if (const auto output = grouped_output(item, select_, statement_)) {
        const std::size_t target = target_of(*output, select_);
        if (select_.query.outputs[target].value.kind == ExprKind::star) {
          shard_keys_.insert(*core_.find_field(select_.facts.star_fields.at(*output)));
          continue;
        }
        range = select_.outline.outputs[target];
      }
      if (names_collation(range)) return false;
      const std::size_t key = core_.add_expression(range);
      shard_keys_.insert(key);
      core_.edits.replace(range, core_.reference(key));
    }
    return true;
  }

  // Finds the keys that are expressions where they stand again: as whole items, or as calls.
  void reuse_keys() {
    const sql::Outline& outline = select_.outline;
    const sql::Query& query = select_.query;
    for (std::size_t i = 0; i < outline.outputs.size(); ++i)
      reuse(query.outputs[i].value, outline.outputs[i]);
    for (std::size_t i = 0; i < outline.order_by.size(); ++i)
      reuse_key(query.order_by[i], outline.order_by[i].key);
    for (std::size_t i = 0; i < outline.distinct_on.size(); ++i)
      reuse_key(query.distinct_on[i], outline.distinct_on[i]);
    if (query.having) reuse(*query.having, outline.having);
  }

  void reuse_key(const sql::Expr& item, sql::Range range) {
    if (!sorted_output(item, select_, statement_)) reuse(item, range);
  }

  void reuse(const sql::Expr& expr, std::optional<sql::Range> range) {
    if (std::ranges::count(select_.facts.aggregates, &expr) > 0) return;
    if (!range && expr.kind == ExprKind::call && !expr.call->over) {
      if (const auto call = sql::outline_of_call(expr, statement_.tokens())) range = call->whole;
    }
    if (const auto key = range ? core_.find_expression(*range) : std::nullopt) {
      return core_.edits.replace(*range, core_.reference(*key));
    }
    sql::for_each_operand(expr, [this](const sql::Expr& operand) { reuse(operand, std::nullopt); });
  }

  bool ship_aggregate(const sql::Expr& call) {
    const auto outline = sql::outline_of_call(call, statement_.tokens());
    if (!outline || outline->ordered || call.args.size() > 1 || sql::has_star(call.args) ||
        names_collation(outline->arguments)) {
      return false;
    }
    const SplitAggregate* split = find_split(call, statement_);
    const std::string argument = statement_[outline->arguments];
    const std::string filter = statement_[outline->filter];
    if (call.call->distinct) {
      if (!filter.empty() && split == nullptr) return false;
      const std::string value = "CASE WHEN " + filter + " THEN " + argument + " END";
      const std::size_t key =
          filter.empty() ? core_.add_expression(outline->arguments) : core_.add(value, value, "");
      shard_keys_.insert(key);
      core_.edits.replace(
          outline->whole,
          fmt::format("{}{})", statement_[{outline->whole.begin, outline->arguments.begin}] + " ",
                      core_.reference(key)));
      return true;
    }
    if (split == nullptr) return false;
    std::string partials[2];
    for (std::size_t i = 0; i < 2 && !split->partials[i].empty(); ++i) {
      std::string sql = fmt::format(fmt::runtime(split->partials[i]), argument);
      if (!filter.empty()) sql += " FILTER (WHERE " + filter + ")";
      partials[i] = core_.reference(core_.add(sql, sql, ""));
    }
    core_.edits.replace(outline->whole,
                        fmt::format(fmt::runtime(split->total), partials[0], partials[1]));
    return true;
  }

  const Select& select_;
  const Statement& statement_;
  Core& core_;
  std::set<std::size_t> shard_keys_;
};

bool Cutter::cut_groups(const Select& select) {
  if (!select.facts.aggregated || select.facts.has_inner_aggregates || select.facts.returns_sets)
    return false;
  Core core(select, statement_);
  Grouping grouping(select, statement_, core);
  return grouping.split() && adopt(core, select, core.select_sql() + grouping.clause(), true);
}

bool Cutter::cut_rows(const Select& select) {
  const sql::Outline& outline = select.outline;
  Core core(select, statement_);
  if (!core.ship_stars() || !core.ship_uses()) return false;
  for (const planner::Field& field : dependent_columns(select, statement_)) {
    if (const auto column = core.find_field(field)) {
      core.edits.add_after(groups_of(outline), ", " + core.reference(*column));
    }
  }
  if (select.query.locks_rows() && outline.count) return cut_claim(core, select);
  const std::string locking = outline.locking.empty() ? "" : " " + statement_[outline.locking];
  const std::string sql = core.select_sql();
  const std::string limit = shard_limit(select, statement_);
  if (const auto keys = limit.empty() ? std::nullopt : keys_of_rows(select, statement_)) {
    const std::string order = order_clause(*keys, select, statement_);
    // The finishing query computes the keys again, and must get the same.
    if (adopt(core, select, sql + order + limit, true)) return true;
  }
  return adopt(core, select, sql + locking, false);
}

bool Cutter::adopt(Core& core, const Select& select, std::string sql, bool must_repeat) {
  auto placed = statement_.place(std::move(sql), true);
  // A CTE that the rest of the SELECT reads too would be computed twice.
  must_repeat |= !select.outline.with.empty();
  if (!placed || (must_repeat && !placed->input.repeatable)) return false;
  const auto ships = [this](const sql::From* table) {
    return is_shipped(statement_.item(*table)) || statement_.item(*table).cte != nullptr;
  };
  if (std::ranges::none_of(statement_.tables_in(select.outline.rows), ships)) return false;
  finish_core(core, select, add_input(std::move(placed->input), select));
  return true;
}

void Cutter::finish_core(Core& core, const Select& select, std::size_t input) {
  for (const auto& [column, position] : core.origins) shipped_columns_[column] = {input, position};
  edits_.merge(core.finish(input));
  if (effort_ == Effort::everything) offer_lookups(core, select);
}

}  // namespace shoal::gather
