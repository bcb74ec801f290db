// An UPDATE or DELETE starts on its shards later than its inputs were read. One server would pick
// its rows by a single snapshot, and only check those again that others change. So the rows are
// picked together with the inputs, and the shards change no others.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "gather/cutter.h"
#include "planner/refusal.h"

namespace shoal::gather {
namespace {

// As a whole row, or by a system column.
bool names_row(const Use& use, const std::string& alias) {
  return !use.field &&
         (use.expr->qualifier == alias || (use.expr->qualifier.empty() && use.expr->text == alias));
}

}  // namespace

bool reads_target(const sql::Query& write, sql::Range whole, const Statement& statement) {
  return !write.outputs.empty() ||
         std::ranges::any_of(statement.uses_in(whole), [&](const Use& use) {
           return use.field ? use.field->item == &*write.target
                            : names_row(use, alias_of(*write.target));
         });
}

void Cutter::lock_input(std::size_t input, const catalog::Relation& table) {
  // A lock would apply the policies of UPDATE, and silently leave rows out.
  if (table.row_security) {
    throw unsupported("cannot run this write on " + planner::quoted(table.name) +
                          " across shards under row security",
                      "Give the table a primary key. In a MERGE, join on the shard key.");
  }
  plan_.inputs[input].locks = true;
}

Step Cutter::cut_change(const Write& write) {
  const sql::Query& query = write.query;
  const sql::WriteOutline& outline = write.outline;
  const planner::Bindings::Item& item = statement_.item(*query.target);
  const bool picks_rows = is_shipped(item) &&
                          item.resolved.relation->kind == catalog::RelationKind::table &&
                          reads_target(query, outline.whole, statement_);
  Table target{&*query.target};
  cut_tables(query, Role::rows, nullptr, picks_rows ? &target : nullptr);
  for (const sql::From& from : query.from) visit_subqueries(from);
  visit_subqueries(query);
  visit_waiting_ctes();
  Step step{staged_with(outline.whole)};
  if (!picks_rows) return {step.sql.append(edited(outline.whole))};

  const Identity identity = identity_of(*query.target, statement_);
  const std::string alias = quote_name(alias_of(*query.target));
  std::vector<std::string> checks;
  checks.reserve(identity.columns.size());
  for (const std::string& column : identity.columns)
    checks.push_back(fmt::format("{} = shoal_rows.c{}", column, checks.size()));
  // Other inputs may be narrowed to the values that these columns had.
  std::vector<std::string> joined;
  for (const Equality& equality : equalities_) {
    if (equality.target.column.first == target.from)
      target.columns.insert(equality.target.column.second);
    if (equality.source.column.first != target.from) continue;
    target.columns.insert(equality.source.column.second);
    std::string column =
        alias + "." + statement_.quoted(item.fields.list[equality.source.column.second].name);
    if (std::ranges::count(identity.columns, column) + std::ranges::count(joined, column) > 0)
      continue;
    checks.push_back(fmt::format("shoal.require_unchanged({} IS NOT DISTINCT FROM shoal_rows.c{})",
                                 column, checks.size()));
    joined.push_back(std::move(column));
  }
  const std::size_t rows = pick_rows(write, target, identity, joined);
  if (write.sharded != nullptr) step.split = rows;

  step.sql.append(edited(outline.before_where)).add(" WHERE EXISTS (SELECT FROM (").add_input(rows);
  step.sql.add(fmt::format(") AS shoal_rows ({}) WHERE {})", column_list(checks.size()),
                           fmt::join(checks, " AND ")));
  if (query.where) step.sql.add(" AND (").append(edited(outline.where)).add(")");
  step.sql.add(" ").append(edited(outline.tail));
  return step;
}

// Its columns are the identity, then `joined`, then any locator.
std::size_t Cutter::pick_rows(const Write& write, Table& target, const Identity& identity,
                              const std::vector<std::string>& joined) {
  const sql::WriteOutline& outline = write.outline;
  const std::string& alias = alias_of(*target.from);
  Template source;
  if (!outline.from.empty()) source.add(", ").append(edited(outline.from));
  if (!outline.where.empty()) source.add(" WHERE ").append(edited(outline.where));
  const auto uses = statement_.uses_in(outline.where);
  const bool can_judge =
      effort_ < Effort::columns &&
      !statement_.tables_in({outline.target.end, outline.tail.begin}).empty() &&
      std::ranges::none_of(
          uses, [&](const Use& use) { return names_row(use, alias); }) &&
      !statement_.is_volatile(
          Template("SELECT FROM (SELECT) AS one").append(source).fill([](std::size_t) {
            return "SELECT";
          }));
  for (const Use& use : uses) {
    if (can_judge && use.field && use.field->item == target.from)
      target.columns.insert(use.field->position);
  }

  std::vector<std::string> fetched, picked;
  for (const std::string& column : identity.columns) {
    picked.push_back(fmt::format("shoal_identity_{}", picked.size()));
    fetched.push_back(column + " AS " + picked.back());
  }
  picked.insert(picked.end(), joined.begin(), joined.end());
  if (write.sharded != nullptr)
    fetched.push_back(identity.locator + " AS " + picked.emplace_back("shoal_hash"));
  const std::size_t candidates = fetch_table(target, fetched);
  if (identity.by_place) lock_input(candidates, *statement_.item(*target.from).resolved.relation);

  Template sql = can_judge ? staged_with({outline.target.end, outline.tail.begin}) : Template();
  sql.add(fmt::format("SELECT {}{} FROM ", can_judge && !outline.from.empty() ? "DISTINCT " : "",
                      fmt::join(picked, ", ")));
  sql.append(aliased(candidates, *target.from));
  return add_step({can_judge ? sql.append(source) : sql});
}

}  // namespace shoal::gather
