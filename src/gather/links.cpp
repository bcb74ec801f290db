// Finds the joins along which one input's keys can narrow another.

#include <algorithm>

#include "gather/cutter.h"

namespace shoal::gather {

// Follows a column down through subqueries, to an input that has all of its values.
std::optional<Cutter::Shipped> Cutter::find_source(Side side) const {
  auto& [column, query] = side;
  for (int depth = 0; depth < sql::kMaxDepth; ++depth) {
    if (const auto found = shipped_columns_.find(column); found != shipped_columns_.end())
      return found->second;
    if (const sql::From* item = column.first) {
      const sql::Cte* cte =
          item->kind == sql::From::Kind::table ? statement_.item(*item).cte : nullptr;
      query = cte != nullptr ? cte->query.get() : item->query.get();
    }
    if (query == nullptr || query->verb != sql::Verb::select) break;
    if (const auto found = shipped_queries_.find(query); found != shipped_queries_.end()) {
      return Shipped{found->second, column.second};
    }
    const planner::Fields& outputs = statement_.facts(*query).outputs;
    if (outputs.partial || column.second >= outputs.list.size()) break;
    column = {outputs.list[column.second].item, outputs.list[column.second].position};
    query = nullptr;
  }
  return std::nullopt;
}

std::optional<Cutter::Shipped> Cutter::find_target(const Side& side) const {
  Column column = side.column;
  if (const sql::Query* query = side.subquery) {
    // Leaving out rows must do nothing but leave out their own results.
    const planner::Bindings::Select& facts = statement_.facts(*query);
    if (query->verb != sql::Verb::select || !query->limits.empty() || !query->distinct_on.empty())
      return std::nullopt;
    if (const auto found = shipped_queries_.find(query); found != shipped_queries_.end())
      return Shipped{found->second, 0};
    if (facts.aggregated || facts.has_windows || facts.outputs.partial) return std::nullopt;
    column = {facts.outputs.list[0].item, facts.outputs.list[0].position};
    // It may be a column of the query around it.
    if (column.first == nullptr || !std::ranges::any_of(facts.inputs.list, [&](const auto& field) {
          return field.item == column.first;
        }))
      return std::nullopt;
  }
  const auto found = shipped_columns_.find(column);
  return found == shipped_columns_.end() ? std::nullopt : std::optional(found->second);
}

void Cutter::add_links() {
  // The inputs may have to be fetched more than once.
  const auto runs_once = [](const Input& input) {
    return input.source == Input::Source::fetched && !input.repeatable;
  };
  if (std::ranges::any_of(plan_.inputs, runs_once)) return;
  for (const Equality& equality : equalities_) {
    const auto source = find_source(equality.source);
    const auto target = find_target(equality.target);
    if (!source || !target || source->input == target->input ||
        reused_inputs_.contains(target->input) ||
        plan_.inputs[target->input].source != Input::Source::fetched) {
      continue;
    }
    plan_.links.push_back({source->input, source->column, target->input, target->column});
  }
}

}  // namespace shoal::gather
