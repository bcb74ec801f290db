#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/text.h"
#include "gather/cutter.h"
#include "planner/refusal.h"

namespace shoal::gather {
namespace {

constexpr std::size_t kMostAddedBytes = 4 << 20;

// A definition that stands in the client's text is read with the client's rights, not the owner's.
void require_same_rows(const catalog::Relation& view, const std::string& select,
                       const Statement& statement) {
  const planner::Names& names = statement.names();
  if (view.acts_as.empty() || names.client_text(view.acts_as) == names.context().role) return;
  const Statement reading(select, names.context());
  for (const planner::TableUse& use : reading.analysis().tables) {
    if (use.relation == nullptr || !use.relation->row_security) continue;
    throw unsupported("cannot run view " + planner::quoted(view.name) +
                          " across shards with its owner's row security",
                      "Create it WITH (security_invoker), or restrict it to one shard key value.");
  }
}

std::string definition_of(const sql::From& table, const Statement& statement) {
  const catalog::Relation& view = *statement.item(table).resolved.relation;
  if (!statement.names().dialect().standard_strings &&
      view.view_sql.find('\\') != std::string::npos) {
    throw unsupported("cannot run view " + planner::quoted(view.name) + " across shards",
                      "Turn standard_conforming_strings on.");
  }
  std::vector<std::string> columns;
  for (const planner::Field& field : statement.item(table).fields.list) {
    columns.push_back(statement.quoted(field.name));
  }
  return fmt::format("({}) AS {} ({})", statement.names().client_text(view.view_sql),
                     quote_name(alias_of(table)), fmt::join(columns, ", "));
}

// Says whether `table` is within `from`, and adds the columns that the joins above it compare.
bool add_joined_columns(const sql::From& from, const sql::From& table, const Statement& statement,
                        std::set<std::string>& names, bool& uses_all) {
  if (&from == &table) return true;
  const auto holds_table = [&](const sql::From& side) {
    return add_joined_columns(side, table, statement, names, uses_all);
  };
  if (std::ranges::none_of(from.sides, holds_table)) return false;
  uses_all |= from.natural || !from.alias.empty();
  for (const std::string& name : from.using_columns)
    names.emplace(statement.names().spelling(name));
  return true;
}

// The columns of a view that the client needs the right to read. In doubt, a column counts.
std::vector<std::string> columns_read(const sql::From& table, const Statement& statement) {
  const planner::Bindings::Item& item = statement.item(table);
  std::set<std::string> names;
  bool uses_all = false;
  std::size_t depth = 0;
  for (const auto& [query, facts] : statement.analysis().bindings.queries) {
    for (const sql::From& from : query->from) {
      if (!add_joined_columns(from, table, statement, names, uses_all)) continue;
      depth = facts.depth;
      uses_all |= std::ranges::any_of(query->outputs, [](const sql::Target& target) {
        return target.value.kind == sql::ExprKind::star && target.value.args.empty() &&
               target.value.qualifier.empty();
      });
    }
  }
  for (const Use* use : statement.uses_of(&table))
    names.insert(item.fields.list[use->field->position].name);
  const std::string& alias = alias_of(table);
  for (const Use* use : statement.uses_of(nullptr)) {
    const sql::Expr& name = *use->expr;
    if (use->depth < depth || (!name.qualifier.empty() && name.qualifier != alias)) continue;
    if (const planner::Field* field = item.fields.find(statement.names().spelling(name.text))) {
      names.insert(field->name);
    } else {
      uses_all |= !use->field && (name.qualifier == alias || name.text == alias);
    }
  }
  std::vector<std::string> columns;
  for (std::size_t i = 0; i < item.resolved.relation->columns.size(); ++i) {
    if (uses_all || names.contains(item.fields.list.at(i).name))
      columns.push_back(statement.quoted(item.resolved.relation->columns[i].name));
  }
  return columns;
}

}  // namespace

std::unique_ptr<Statement> expand_views(std::string_view text, const planner::Context& context,
                                        std::vector<std::string>& checks) {
  auto statement = std::make_unique<Statement>(std::string(text), context);
  std::map<const catalog::Relation*, bool> expands;
  for (bool outermost = true;; outermost = false) {
    Edits edits;
    std::size_t size = statement->text().size();
    for (const sql::From* table : statement->tables()) {
      const catalog::Relation* view = statement->item(*table).resolved.relation;
      if (!is_shipped(statement->item(*table)) || view->kind != catalog::RelationKind::view)
        continue;
      if (statement->item(*table).written) continue;
      const auto [known, added] = expands.try_emplace(view);
      const std::string name =
          statement->quoted(view->schema) + "." + statement->quoted(view->name);
      const std::string select = "SELECT FROM " + name;
      if (added) known->second = !statement->place(select);
      if (!known->second) continue;
      if (added) require_same_rows(*view, select, *statement);
      // The server checks the views within it too, each for the right role. Under WHERE false it
      // would drop the subqueries of conditions first.
      if (outermost) {
        std::string check = fmt::format("SELECT {} FROM {} LIMIT 0",
                                        fmt::join(columns_read(*table, *statement), ", "), name);
        if (std::ranges::count(checks, check) == 0) checks.push_back(std::move(check));
      }
      std::string definition = definition_of(*table, *statement);
      size += definition.size();
      if (size > text.size() + kMostAddedBytes) {
        throw Error("54001", "statement is too long once its views are expanded");
      }
      replace_table(*table, std::move(definition), *statement, edits);
    }
    if (size == statement->text().size()) return statement;
    statement = std::make_unique<Statement>(
        edits.apply(statement->text(), statement->tokens(), statement->whole()).fill({}), context);
  }
}

}  // namespace shoal::gather
