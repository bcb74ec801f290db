#include "gather/dependents.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace shoal::gather {
namespace {

using planner::Field;
using sql::ExprKind;

bool is_same_column(const Field& a, const Field& b) {
  return a.item == b.item && a.position == b.position;
}

bool is_among(const Field& field, const std::vector<Field>& fields) {
  return std::ranges::any_of(fields,
                             [&](const Field& other) { return is_same_column(field, other); });
}

// The columns that GROUP BY lists by themselves, outside any grouping set.
std::vector<Field> grouped_columns(const Select& select, const Statement& statement) {
  std::vector<Field> columns;
  for (const sql::Expr& item : select.query.group_by) {
    if (const auto output = grouped_output(item, select, statement)) {
      columns.push_back(select.facts.outputs.list[*output]);
    } else if (const Field* field = field_of(item, statement)) {
      columns.push_back(*field);
    }
  }
  return columns;
}

bool has_primary_key(const sql::From* table, const std::vector<Field>& columns,
                     const Statement& statement) {
  if (table == nullptr || table->kind != sql::From::Kind::table) return false;
  const catalog::Relation* relation = statement.item(*table).resolved.relation;
  return relation != nullptr && std::ranges::any_of(relation->indexes, [&](const auto& index) {
           return index.primary && std::ranges::all_of(index.columns, [&](std::size_t position) {
                    return is_among({.item = table, .position = position}, columns);
                  });
         });
}

// Those of the SELECT's own rows that are read after grouping.
std::vector<const Use*> uses_outside_aggregates(const Select& select, const Statement& statement) {
  const sql::Outline& outline = select.outline;
  Edits aggregated;
  for (const sql::Expr* call : select.facts.aggregates) {
    if (const auto found = sql::outline_of_call(*call, statement.tokens())) {
      aggregated.replace(found->whole, {});
    }
  }
  std::vector<const Use*> uses;
  for (const sql::Range part :
       {sql::Range{outline.with.empty() ? outline.whole.begin : outline.with.end,
                   outline.rows.begin},
        sql::Range{outline.group_by.back().end, outline.whole.end}}) {
    for (const Use& use : statement.uses_in(part)) {
      if (use.depth == select.facts.depth && !aggregated.covers(statement.token_of(*use.expr)))
        uses.push_back(&use);
    }
  }
  return uses;
}

std::string qualified(const Field& field, const Statement& statement) {
  const std::string name = statement.quoted(field.name);
  return field.item == nullptr ? name : quote_name(alias_of(*field.item)) + "." + name;
}

std::string any_value(const std::string& value) {
  return "(shoal.any_value(" + value + "))";
}

bool names_output(const Use& use, const Select& select, const Statement& statement) {
  const auto is_use = [&](const sql::Expr& item) { return &item == use.expr; };
  return (std::ranges::any_of(select.query.order_by, is_use) ||
          std::ranges::any_of(select.query.distinct_on, is_use)) &&
         sorted_output(*use.expr, select, statement);
}

bool is_grouped_row(const Use& use, const Select& select, const Statement& statement) {
  if (use.field || use.expr->kind != ExprKind::column || !use.expr->qualifier.empty()) return false;
  const std::vector<Field> grouped = grouped_columns(select, statement);
  return std::ranges::any_of(statement.tables_in(select.outline.from), [&](const sql::From* table) {
    return alias_of(*table) == use.expr->text && has_primary_key(table, grouped, statement);
  });
}

void spell_star(std::size_t target, const std::vector<Field>& aggregated, const Select& select,
                const Statement& statement, Edits& edits) {
  std::vector<std::string> list;
  for (const auto& [output, field] : select.facts.star_fields) {
    if (target_of(output, select) != target) continue;
    const std::string value = qualified(field, statement);
    list.push_back((is_among(field, aggregated) ? any_value(value) : value) + " AS " +
                   statement.quoted(field.name));
  }
  if (!list.empty())
    edits.replace(select.outline.outputs[target], fmt::format("{}", fmt::join(list, ", ")));
}

}  // namespace

std::vector<Field> dependent_columns(const Select& select, const Statement& statement) {
  std::vector<Field> dependent;
  const sql::Outline& outline = select.outline;
  if (outline.group_by.empty()) return dependent;
  const std::vector<Field> grouped = grouped_columns(select, statement);
  std::vector<Field> taken = grouped;
  const sql::Range groups{outline.group_by.front().begin, outline.group_by.back().end};
  if (std::ranges::count(select.query.group_by, ExprKind::grouping_set, &sql::Expr::kind) > 0) {
    for (const Use& use : statement.uses_in(groups)) {
      if (use.field) taken.push_back(*use.field);
    }
  }
  const auto consider = [&](const Field& field) {
    if (is_among(field, taken) || !has_primary_key(field.item, grouped, statement)) return;
    taken.push_back(field);
    dependent.push_back(field);
  };

  for (std::size_t i = 0; i < select.facts.outputs.list.size(); ++i) {
    if (select.query.outputs[target_of(i, select)].value.kind == ExprKind::star) {
      consider(select.facts.outputs.list[i]);
    }
  }
  for (const Use* use : uses_outside_aggregates(select, statement)) {
    if (use->field) consider(*use->field);
  }
  return dependent;
}

void group_dependents(const Select& select, const Statement& statement, Edits& edits) {
  for (const Field& field : dependent_columns(select, statement))
    edits.add_after(select.outline.group_by.back(), ", " + qualified(field, statement));
}

void aggregate_dependents(const Select& select, const Statement& statement, Edits& edits) {
  if (select.outline.group_by.empty() || !has_known_outputs(select))
    return group_dependents(select, statement, edits);
  std::vector<Field> aggregated = dependent_columns(select, statement);
  const std::vector<const Use*> uses = uses_outside_aggregates(select, statement);
  // Subqueries and names with a schema are still to be rewritten, so their columns are grouped.
  const auto is_plain = [&](const Use& use) {
    return use.within == &select.query && use.expr->schema.empty();
  };
  for (const Use* use : uses) {
    const auto is_used = [&](const Field& field) { return is_same_column(field, *use->field); };
    if (use->field && !is_plain(*use) && std::erase_if(aggregated, is_used) > 0)
      edits.add_after(select.outline.group_by.back(), ", " + qualified(*use->field, statement));
  }

  bool changed = !aggregated.empty();
  for (const Use* use : uses) {
    if (!is_plain(*use) || names_output(*use, select, statement) ||
        !(use->field ? is_among(*use->field, aggregated) : is_grouped_row(*use, select, statement)))
      continue;
    const sql::Range range = statement.range_of(*use);
    edits.replace(range, any_value(statement[range]));
    changed = true;
  }
  for (std::size_t i = 0; changed && i < select.query.outputs.size(); ++i) {
    const sql::Target& target = select.query.outputs[i];
    if (target.value.kind == ExprKind::star) {
      if (target.value.args.empty()) spell_star(i, aggregated, select, statement, edits);
    } else if (target.name.empty() && !target.label.empty()) {
      edits.add_after(select.outline.outputs[i], " AS " + quote_name(target.label));
    }
  }
}

}  // namespace shoal::gather
