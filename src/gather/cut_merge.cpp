// Each shard runs a MERGE over the source rows that can concern it. A row that is inserted must
// reach one shard only.

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "gather/cutter.h"
#include "planner/key_sql.h"

namespace shoal::gather {
namespace {

using sql::ExprKind;
using sql::Verb;

// Which of an INSERT branch's values is this column of the shard key.
std::optional<std::size_t> key_position(const sql::Branch& insert, const catalog::Relation& table,
                                        std::size_t key, const planner::Names& names) {
  for (std::size_t i = 0; i < insert.assignments.size(); ++i) {
    const sql::Target& value = insert.assignments[i];
    const bool is_key =
        value.name.empty() ? i == key : names.spelling(value.name) == table.columns[key].name;
    if (is_key && value.value.kind != ExprKind::default_value) return i;
  }
  return std::nullopt;
}

// The source's column that ON equates with the shard key.
const sql::Expr* joined_key(const sql::Expr& on, const sql::Query& merge, std::size_t key,
                            const Statement& statement) {
  for (std::size_t i = 0; i < on.args.size(); ++i) {
    if (on.kind == ExprKind::conjunction) {
      if (const sql::Expr* found = joined_key(on.args[i], merge, key, statement)) return found;
    } else if (on.kind == ExprKind::operation && on.text == "=" && on.may_be_builtin() &&
               on.args.size() == 2) {
      const planner::Field* own = field_of(on.args[i], statement);
      const sql::Expr& other = on.args[1 - i];
      if (own != nullptr && own->item == &*merge.target && own->position == key &&
          other.kind == ExprKind::column && other.qualifier == alias_of(merge.from[0])) {
        return &other;
      }
    }
  }
  return nullptr;
}

bool inserts_key(const sql::Branch& branch, const sql::Expr& key, const catalog::Relation& table,
                 std::size_t column, const planner::Names& names) {
  if (branch.verb != Verb::insert) return true;
  const auto position = key_position(branch, table, column, names);
  const sql::Expr* value = position ? &branch.assignments[*position].value : nullptr;
  return value != nullptr && value->kind == ExprKind::column && value->text == key.text;
}

Error cannot_merge(const std::string& why) {
  return unsupported(
      "cannot run a MERGE across shards that inserts " + why,
      "Put the source in a subquery with an alias, and compute the shard key and the row there.");
}

}  // namespace

Step Cutter::cut_merge(const Write& write) {
  const sql::Query& query = write.query;
  const sql::WriteOutline& outline = write.outline;
  const sql::From& source = query.from[0];
  visit_parts(query, Role::rows, nullptr);
  visit_waiting_ctes();
  const bool inserts = std::ranges::count(query.branches, Verb::insert, &sql::Branch::verb) > 0;
  if (write.sharded == nullptr || !inserts)
    return {staged_with(outline.whole).append(edited(outline.whole))};

  if (alias_of(source).empty()) throw cannot_merge("from a join or a function");
  // It would show the column that the source gets.
  for (const Use& use : statement_.uses_in({outline.where.begin, outline.whole.end})) {
    const std::string& name =
        use.expr->kind == ExprKind::star ? use.expr->qualifier : use.expr->text;
    if (!use.field && name == alias_of(source))
      throw cannot_merge("and uses the source's whole row");
  }
  const catalog::Relation& table = *write.sharded;
  const planner::Names& names = statement_.names();
  const std::string alias = quote_name(alias_of(source));
  std::vector<std::string> source_key;
  for (const std::size_t column : table.key) {
    const sql::Expr* key = joined_key(*query.where, query, column, statement_);
    if (key != nullptr && std::ranges::all_of(query.branches, [&](const auto& branch) {
          return inserts_key(branch, *key, table, column, names);
        })) {
      source_key.push_back(alias + "." + quote_name(key->text));
    }
  }

  Template rows = staged_with(outline.whole).add("SELECT " + alias + ".*, ");
  if (source_key.size() == table.key.size()) {
    rows.add(locator_of(source_key, table, statement_));
  } else {
    // A row that matches anywhere goes everywhere, and is inserted nowhere.
    Table target{&*query.target};
    find_columns(target, query, Role::rows);
    push_down(*query.where, {&target}, statement_.facts(query).depth);
    const std::size_t present = fetch_table(target);
    lock_input(present, table);
    rows.add("CASE WHEN EXISTS (SELECT FROM ").append(aliased(present, *query.target));
    rows.add(" WHERE ").append(edited(outline.where)).add(") THEN NULL");
    auto unmatched = outline.unmatched.begin();
    for (const sql::Branch& branch : query.branches) {
      if (branch.matched) continue;
      const sql::UnmatchedOutline& own = *unmatched++;
      rows.add(" WHEN ")
          .append(own.condition.empty() ? Template("true") : edited(own.condition))
          .add(" THEN ");
      for (std::size_t place = 0; place < table.key.size(); ++place) {
        const auto position = key_position(branch, table, table.key[place], names);
        if (branch.verb == Verb::insert && !position) throw cannot_merge("a default shard key");
        const sql::Range value = position ? own.values[*position] : sql::Range{};
        if (statement_.is_volatile(
                fmt::format("SELECT ({}), ({})", value.empty() ? "1" : statement_[value],
                            own.condition.empty() ? "1" : statement_[own.condition]))) {
          throw cannot_merge("by a volatile key or condition");
        }
        const auto [before, after] =
            planner::locator_wrapping(table, names.catalog().keyspaces[table.keyspace], place);
        rows.add(before).append(position ? edited(value) : Template("NULL")).add(after);
      }
    }
    rows.add(" END");
  }
  const std::size_t input =
      add_step({rows.add(" AS shoal_hash FROM ").append(edited(outline.from))});

  Step step{.sql = staged_with({outline.where.begin, outline.whole.end}), .split = input};
  step.sql.append(edited({outline.whole.begin, outline.from.begin}))
      .add(" ")
      .append(aliased(input, source));
  step.sql.add(" ON ").append(edited(outline.where));
  step.sql.add(" WHEN NOT MATCHED AND " + alias + ".shoal_hash IS NULL THEN DO NOTHING ")
      .append(edited(outline.tail));
  return step;
}

}  // namespace shoal::gather
