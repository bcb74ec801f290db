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
  if (!std::exchange(has_written_, true) && &query != &statement_.query() &&
      !statement_.reads_ctes_outside(outline.whole, statement_.facts(query).depth + 1)) {
    placed = statement_.place(statement_[outline.whole]);
  }
  Step step = placed                       ? Step{placed->input.sql}
              : query.verb == Verb::insert ? cut_insert(write)
              : query.verb == Verb::merge  ? cut_merge(write)
                                           : cut_change(write);
  step.writes = true;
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

// The step starts later than its inputs were read. A row that has come since would be judged
// against inputs that lack its partners, so the rows that it may change are read with them.
Step Cutter::cut_change(const Write& write) {
  const sql::Query& query = write.query;
  const sql::WriteOutline& outline = write.outline;
  const planner::Bindings::Item& item = statement_.item(*query.target);
  const bool has_identity =
      is_shipped(item) && item.resolved.relation->kind == catalog::RelationKind::table;
  Table target{&*query.target};
  cut_tables(query, Role::rows, nullptr, has_identity ? &target : nullptr);
  for (const sql::From& from : query.from) visit_subqueries(from);
  visit_subqueries(query);
  visit_waiting_ctes();
  Step step{staged_with(outline.whole)};
  if (!has_identity) return {step.sql.append(edited(outline.whole))};

  for (const Equality& equality : equalities_) {
    for (const auto& [from, position] : {equality.target.column, equality.source.column}) {
      if (from == target.from) target.columns.insert(position);
    }
  }
  const Identity identity = identity_of(*query.target, statement_);
  std::vector<std::string> extra = identity.columns;
  if (write.sharded != nullptr) extra.push_back(identity.hash);
  const std::size_t rows = fetch_table(target, extra);
  plan_.inputs[rows].lock = identity.by_place ? Input::Lock::always : Input::Lock::as_source;
  if (write.sharded != nullptr) step.split = rows;

  step.sql.append(edited(outline.before_where))
      .add(" WHERE ")
      .append(identity.is_among(rows, target.columns.size()));
  if (query.where) step.sql.add(" AND (").append(edited(outline.where)).add(")");
  step.sql.add(" ").append(edited(outline.tail));
  return step;
}

}  // namespace shoal::gather
