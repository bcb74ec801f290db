// A statement that writes runs in several steps, and on several shards. So whatever it reads more
// than once is computed once, on the home shard, and handed on as rows.

#include <algorithm>

#include "gather/cutter.h"

namespace shoal::gather {

std::size_t Cutter::add_step(Step step, std::shared_ptr<const planner::Route> route) {
  return add_input(
      {.route = std::move(route), .source = Input::Source::step, .step = std::move(step)});
}

Template Cutter::cut_for_home(const sql::Query& query, sql::Range range, Role role) {
  const bool left_home = std::exchange(leaves_home_, false);
  auto waiting = std::exchange(waiting_ctes_, {});
  visit(query, role);
  visit_waiting_ctes();
  waiting_ctes_ = std::move(waiting);
  leaves_home_ = left_home;
  return edited(range);
}

// Those that write run first, in their order, whether or not anything reads them.
void Cutter::stage_ctes(const sql::Query& query) {
  for (const sql::Cte& cte : query.with) staged_ctes_[&cte] = {query.recursive};
  for (const sql::Cte& cte : query.with) {
    if (cte.query->writes()) stage_cte(cte);
  }
}

void Cutter::stage_cte(const sql::Cte& cte) {
  const sql::DepthGuard guard(depth_);
  StagedCte& staged = staged_ctes_.at(&cte);
  if (std::exchange(staged.started, true)) return;
  if (cte.query->writes()) {
    staged.input = cut_write(*cte.query);
    return;
  }
  const sql::CteOutline outline = sql::outline_of_cte(cte, statement_.tokens());
  if (const auto input = cut_for_home(*cte.query, outline.body, Role::rows).as_input()) {
    staged.input = input;
    return;
  }
  Template sql = staged_with(outline.body, edited(outline.whole), staged.recursive);
  staged.input = add_step(
      {sql.add("SELECT * FROM ").add(statement_[{outline.head.begin, outline.head.begin + 1}])});
}

// A WITH clause and a space: the staged CTEs that `range` reads, and then `last`.
Template Cutter::staged_with(sql::Range range, const std::optional<Template>& last,
                             bool recursive) const {
  Template clause;
  std::string_view separator = recursive ? "WITH RECURSIVE " : "WITH ";
  std::set<const sql::Cte*> listed;
  for (const sql::From* table : statement_.tables_in(range)) {
    const auto staged = staged_ctes_.find(statement_.item(*table).cte);
    if (staged == staged_ctes_.end() || !staged->second.input ||
        !listed.insert(staged->first).second)
      continue;
    const sql::Range head = sql::outline_of_cte(*staged->first, statement_.tokens()).head;
    clause.add(std::exchange(separator, ", "))
        .add(statement_[head])
        .add(" AS (")
        .add_input(*staged->second.input)
        .add(")");
  }
  if (last) clause.add(separator).append(*last);
  return listed.empty() && !last ? clause : clause.add(" ");
}

bool Cutter::stage_subquery(const sql::Query& query, sql::Range range, Role role) {
  const std::size_t depth = statement_.facts(query).depth;
  const auto tables = statement_.tables_in(range);
  const auto is_outer_column = [depth](const Use& use) { return use.depth < depth; };
  const auto is_outer_cte = [&](const sql::From* table) {
    const planner::Bindings::Item& item = statement_.item(*table);
    return item.cte != nullptr && item.cte_depth < depth && !staged_ctes_.contains(item.cte);
  };
  if (std::ranges::any_of(statement_.uses_in(range), is_outer_column) ||
      std::ranges::any_of(tables, is_outer_cte)) {
    return false;
  }
  // Over the same rows, every shard gets the same result unless something is volatile.
  if ((tables.empty() || effort_ > Effort::joins) && !statement_.is_volatile(statement_[range]))
    return false;

  const Template sql = cut_for_home(query, range, role);
  std::optional<std::size_t> input = sql.as_input();
  if (!input) {
    const bool exists = role == Role::exists;
    input = add_step({staged_with(range)
                          .add(exists ? "SELECT true FROM (" : "SELECT * FROM (")
                          .append(sql)
                          .add(exists ? ") AS staged LIMIT 1" : ") AS staged")});
  }
  edits_.clear(range);
  edits_.replace(range, Template().add_input(*input));
  return true;
}

}  // namespace shoal::gather
