#include "gather/core.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace shoal::gather {
namespace {

using sql::ExprKind;

std::string identity_of(const planner::Field& field) {
  if (field.item == nullptr) return fmt::format("merged {}", field.var);
  return fmt::format("column {} {}", fmt::ptr(field.item), field.position);
}

bool is_plain_star(const sql::Expr& expr) {
  return expr.kind == ExprKind::star && expr.args.empty();
}

}  // namespace

Cutter::Core::Core(const Select& select, const Statement& statement)
    : select_(select), statement_(statement), alias_(fmt::format("shoal_{}", select.facts.depth)) {}

// Columns keep their names where they can, since a subquery's outputs are named after them.
std::size_t Cutter::Core::add_name(const std::string& identity, std::string_view name) {
  const bool is_free =
      !name.empty() && !name.starts_with("shoal_") && taken_names_.emplace(name).second;
  names_.push_back(is_free ? statement_.quoted(name) : fmt::format("shoal_{}", names_.size()));
  return columns_.emplace(identity, names_.size() - 1).first->second;
}

std::size_t Cutter::Core::add(const std::string& identity, const std::string& sql,
                              std::string_view name) {
  if (const auto found = columns_.find(identity); found != columns_.end()) return found->second;
  items_.push_back(sql);
  return add_name(identity, name);
}

std::size_t Cutter::Core::add_expression(sql::Range range) {
  const auto uses = statement_.uses_in(range);
  if (uses.size() == 1 &&
      statement_.range_of(uses[0]).size() == statement_.tokens().unwrapped(range).size()) {
    return add_use(uses[0]);
  }
  return add(statement_.tokens().normalized(range), statement_[range], "");
}

std::size_t Cutter::Core::add_use(const Use& use) {
  const sql::Range range = statement_.range_of(use);
  // Only a table's name means the same on the home shard.
  const char* cast = is_system_column(use, "tableoid") ? "::pg_catalog.regclass" : "";
  const std::size_t column =
      add(use.field ? identity_of(*use.field) : statement_.tokens().normalized(range),
          statement_[range] + cast, statement_.names().spelling(use.expr->text));
  if (use.field && use.field->item != nullptr)
    origins[{use.field->item, use.field->position}] = column;
  return column;
}

std::optional<std::size_t> Cutter::Core::find_expression(sql::Range range) const {
  const auto found = columns_.find(statement_.tokens().normalized(range));
  return found == columns_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::size_t> Cutter::Core::find_field(const planner::Field& field) const {
  const auto found = columns_.find(identity_of(field));
  return found == columns_.end() ? std::nullopt : std::optional(found->second);
}

bool Cutter::Core::ship_stars() {
  if (!has_known_outputs(select_) || select_.query.from.empty()) return false;
  const auto& outputs = select_.facts.outputs.list;
  for (std::size_t target = 0; target < select_.query.outputs.size(); ++target) {
    if (!is_plain_star(select_.query.outputs[target].value)) continue;
    std::vector<std::string> list;
    for (std::size_t i = select_.facts.first_output[target];
         i < outputs.size() && target_of(i, select_) == target; ++i) {
      const planner::Field& field = select_.facts.star_fields.at(i);
      const std::size_t column = add_name(identity_of(field), field.name);
      if (field.item != nullptr) origins[{field.item, field.position}] = column;
      list.push_back(reference(column) + " AS " + statement_.quoted(field.name));
    }
    if (list.empty()) return false;
    items_.push_back(statement_[select_.outline.outputs[target]]);
    edits.replace(select_.outline.outputs[target], fmt::format("{}", fmt::join(list, ", ")));
  }
  return true;
}

// Names that mean outputs, which the finishing query still has.
std::set<const sql::Expr*> Cutter::Core::output_references() const {
  std::set<const sql::Expr*> references;
  for (const auto* list : {&select_.query.order_by, &select_.query.distinct_on}) {
    for (const sql::Expr& item : *list) {
      if (sorted_output(item, select_, statement_)) references.insert(&item);
    }
  }
  std::vector<const sql::Expr*> pending;
  pending.reserve(select_.query.group_by.size());
  for (const sql::Expr& item : select_.query.group_by) pending.push_back(&item);
  while (!pending.empty()) {
    const sql::Expr& item = *pending.back();
    pending.pop_back();
    if (grouped_output(item, select_, statement_)) references.insert(&item);
    if (item.kind != ExprKind::grouping_set && item.kind != ExprKind::row) continue;
    for (const sql::Expr& member : item.args) pending.push_back(&member);
  }
  return references;
}

bool Cutter::Core::ship_uses() {
  const sql::Outline& outline = select_.outline;
  const auto references = output_references();
  const std::size_t head = outline.with.empty() ? outline.whole.begin : outline.with.end;
  for (const sql::Range part :
       {sql::Range{head, outline.rows.begin}, sql::Range{outline.rows.end, outline.whole.end}}) {
    for (const Use& use : statement_.uses_in(part)) {
      const sql::Range range = statement_.range_of(use);
      if (use.depth != select_.facts.depth || edits.covers(range.begin)) continue;
      if (references.contains(use.expr)) {
        // In GROUP BY, an input of that name would come first.
        const bool groups = !outline.group_by.empty() && range.begin >= outline.rows.end &&
                            range.begin < outline.group_by.back().end;
        if (groups && select_.facts.inputs.may_have_others()) return false;
        continue;
      }
      // A subquery's own ORDER BY may name one of its outputs.
      const bool may_be_output =
          use.within != &select_.query && use.expr->qualifier.empty() &&
          statement_.facts(*use.within).outputs.find(statement_.names().spelling(use.expr->text));
      if (use.expr->kind == ExprKind::star || may_be_output ||
          (!use.field && use.within != &select_.query)) {
        return false;
      }
      edits.replace(range, reference(*used.insert(add_use(use)).first));
    }
  }
  return true;
}

std::string Cutter::Core::select_list() {
  if (items_.empty()) add("", "true", "");
  return fmt::format("{}SELECT {}", with_clause(select_, statement_), fmt::join(items_, ", "));
}

Edits Cutter::Core::finish(std::size_t input) {
  const sql::Outline& outline = select_.outline;
  for (std::size_t i = 0; i < outline.outputs.size(); ++i) {
    const sql::Target& target = select_.query.outputs[i];
    if (!target.name.empty() || target.value.kind == ExprKind::star) continue;
    edits.add_after(outline.outputs[i], " AS " + quote_name(target.label));
  }
  edits.replace(outline.rows, Template("FROM (").add_input(input).add(
                                  fmt::format(") AS {} ({})", alias_, fmt::join(names_, ", "))));
  edits.replace(outline.locking, {});
  return std::move(edits);
}

}  // namespace shoal::gather
