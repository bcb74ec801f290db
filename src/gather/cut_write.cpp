// A write runs on the shards of its table, over shipped copies of all that it reads.

#include <algorithm>

#include "gather/cutter.h"
#include "planner/refusal.h"

namespace shoal::gather {
namespace {

using catalog::Distribution;
using sql::Verb;

// Each shard would call it, and get other rows.
bool calls_volatile_source(const sql::From& from, const planner::Names& names) {
  planner::Footprint footprint;
  std::function<void(const sql::Expr&)> visit = [&](const sql::Expr& expr) {
    if (expr.kind == sql::ExprKind::call) footprint.add_call(expr, names);
    sql::for_each_operand(expr, visit);
  };
  std::ranges::for_each(from.expressions, visit);
  return footprint.volatile_calls > 0 || std::ranges::any_of(from.sides, [&](const auto& side) {
           return calls_volatile_source(side, names);
         });
}

}  // namespace

std::size_t Cutter::cut_write(const sql::Query& query) {
  const planner::Resolved table = statement_.names().find(query.target->table);
  const Write write{query, sql::outline_of_write(query, statement_.tokens()),
                    table.is(Distribution::sharded) ? table.relation : nullptr};
  const sql::WriteOutline& outline = write.outline;
  const bool left_home = std::exchange(leaves_home_, write.sharded != nullptr);
  auto waiting = std::exchange(waiting_ctes_, {});
  stage_ctes(query);

  // Until something is written, the shards' own tables are as the whole statement must see them.
  std::optional<Placed> placed;
  const bool is_first = written_.empty();
  note_write(query);
  if (is_first && &query != &statement_.query() &&
      !statement_.reads_ctes_outside(outline.whole, statement_.facts(query).depth + 1)) {
    placed = statement_.place(statement_[outline.whole]);
  }
  Step step = placed                       ? Step{placed->input.sql}
              : query.verb == Verb::insert ? cut_insert(write)
              : query.verb == Verb::merge  ? cut_merge(write)
                                           : cut_change(write);
  step.writes = true;
  step.finds_rows = !step.split || query.verb == Verb::merge;
  auto route = placed ? placed->input.route : route_of(write, step);
  if (write.sharded != nullptr)
    step.keyspace = &statement_.names().catalog().keyspaces[write.sharded->keyspace];
  if (!outline.returning.empty()) {
    step.shape = staged_with(outline.whole)
                     .add("SELECT ")
                     .append(edited(outline.returning))
                     .add(" FROM " + statement_[outline.target]);
    if (!outline.from.empty()) step.shape->add(", ").append(edited(outline.from));
  }
  waiting_ctes_ = std::move(waiting);
  leaves_home_ = left_home;
  return add_step(std::move(step), std::move(route));
}

// Also makes sure that those shards can run it.
std::shared_ptr<const planner::Route> Cutter::route_of(const Write& write, const Step& step) const {
  const planner::Names& names = statement_.names();
  const Statement shipped(step.sql.fill([](std::size_t) { return "SELECT"; }), names.context());
  const planner::Footprint& footprint = shipped.analysis().footprint;
  if (write.sharded == nullptr) {
    const planner::Resolved table = names.find(write.query.target->table);
    if (table.relation == nullptr || table.relation->kind != catalog::RelationKind::view ||
        !footprint.effects.uses_sharded) {
      return planner::home_route();
    }
    throw unsupported(
        "cannot write through view " + planner::quoted(table.relation->name) + " across shards",
        "Name the table itself.");
  }
  if (footprint.home_only) throw Error(*footprint.home_only);
  if (std::ranges::any_of(write.query.from,
                          [&](const auto& from) { return calls_volatile_source(from, names); })) {
    throw unsupported("cannot call a volatile function in the FROM of a write across shards",
                      "Call it in a subquery or in WITH.");
  }
  return planner::fixed_route(names.catalog().keyspaces[write.sharded->keyspace].shards);
}

// A later step would see what an earlier one has written, which one server hides from it.
void Cutter::note_write(const sql::Query& query) {
  const planner::Resolved table = statement_.names().find(query.target->table);
  const bool only_adds = query.verb == Verb::insert && query.branches.empty();
  const auto [earlier, is_first] = written_.emplace(query.target->table.name, only_adds);
  const bool picks_rows =
      (query.verb == Verb::update || query.verb == Verb::remove) && table.relation != nullptr &&
      reads_target(query, sql::outline_of_write(query, statement_.tokens()).whole, statement_);
  if (!is_first && !only_adds && !(earlier->second && picks_rows)) {
    throw unsupported("cannot write " + planner::quoted(query.target->table.name) +
                          " twice in one statement across shards",
                      "Use two statements in one transaction.");
  }
  earlier->second &= only_adds;
  if (&query != &statement_.query() && !table.is(Distribution::sharded) &&
      statement_.analysis().footprint.runs_reading_code) {
    throw unsupported(
        "cannot call a function that may read a table which WITH has written, across shards",
        "Use two statements in one transaction.");
  }
}

}  // namespace shoal::gather
