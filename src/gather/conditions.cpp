// What a query's conditions say about the rows that each of its tables must bring.

#include <fmt/format.h>

#include <algorithm>

#include "gather/cutter.h"

namespace shoal::gather {
namespace {

using sql::ExprKind;
using sql::From;

struct Operand {
  const sql::Expr* expr;
  sql::Range range;  // Empty if it was not found.
};

void flatten(const sql::Expr& condition, ExprKind kind, std::vector<Operand>& to) {
  if (condition.kind != kind) return to.push_back({&condition});
  for (const sql::Expr& operand : condition.args) flatten(operand, kind, to);
}

// Of its outermost ANDs, or ORs.
std::vector<Operand> operands_of(const Operand& condition, ExprKind kind,
                                 const sql::Tokens& tokens) {
  std::vector<Operand> operands;
  flatten(*condition.expr, kind, operands);
  const auto ranges = tokens.split_condition(condition.range, kind == ExprKind::conjunction);
  for (std::size_t i = 0; ranges.size() == operands.size() && i < ranges.size(); ++i)
    operands[i].range = ranges[i];
  return operands;
}

// The one item of FROM whose columns are all that a condition needs from outside itself.
const From* only_item(sql::Range condition, std::size_t depth, const Statement& statement) {
  const From* only = nullptr;
  for (const Use& use : statement.uses_in(condition)) {
    if (use.depth > depth) continue;
    if (use.depth < depth || !use.field || use.field->item == nullptr) return nullptr;
    if (only != nullptr && only != use.field->item) return nullptr;
    only = use.field->item;
  }
  return statement.reads_ctes_outside(condition, depth + 1) ? nullptr : only;
}

// What each arm of an OR asks of one table. Empty if some arm asks nothing.
std::string implied_condition(const std::vector<std::vector<Operand>>& arms, const From& table,
                              std::size_t depth, const Statement& statement) {
  std::vector<std::string> alternatives;
  for (const std::vector<Operand>& arm : arms) {
    std::vector<std::string> own;
    for (const Operand& part : arm) {
      if (only_item(part.range, depth, statement) == &table &&
          statement.tables_in(part.range).empty()) {
        own.push_back(statement[part.range]);
      }
    }
    if (own.empty()) return "";
    alternatives.push_back(fmt::format("{}", fmt::join(own, " AND ")));
  }
  return fmt::format("{}", fmt::join(alternatives, " OR "));
}

}  // namespace

void Cutter::push_down(const sql::Expr& condition, const Tables& tables, std::size_t depth) {
  if (tables.empty() || effort_ == Effort::columns) return;
  const sql::Tokens& tokens = statement_.tokens();
  const Operand whole{&condition,
                      sql::range_of_condition(condition, tokens).value_or(sql::Range{})};
  for (const Operand& conjunct : operands_of(whole, ExprKind::conjunction, tokens)) {
    if (try_moving(conjunct.range, tables, depth)) continue;
    note_equality(*conjunct.expr, tables);
    if (conjunct.expr->kind != ExprKind::disjunction) continue;

    std::vector<std::vector<Operand>> arms;
    for (const Operand& arm : operands_of(conjunct, ExprKind::disjunction, tokens)) {
      arms.push_back(operands_of(arm, ExprKind::conjunction, tokens));
    }
    for (Table* table : tables) {
      if (statement_.can_afford(conjunct.range))
        try_filtering(*table, implied_condition(arms, *table->from, depth, statement_));
    }
    for (const Operand& part : arms.front()) {
      if (part.range.empty() || part.expr->kind != ExprKind::operation || part.expr->text != "=" ||
          !statement_.can_afford(conjunct.range))
        continue;
      const auto text_of = [&tokens](const Operand& other) {
        return tokens.normalized(other.range);
      };
      const auto has_it = [&](const auto& arm) {
        return std::ranges::count(arm, text_of(part), text_of) > 0;
      };
      if (std::ranges::all_of(arms, has_it)) note_equality(*part.expr, tables);
    }
  }
}

// A condition on one table's own columns moves into that table's input.
bool Cutter::try_moving(sql::Range conjunct, const Tables& tables, std::size_t depth) {
  const auto table =
      std::ranges::find(tables, only_item(conjunct, depth, statement_), &Table::from);
  if (table == tables.end() || !statement_.can_afford(conjunct)) return false;
  // A write keeps its conditions, and a subquery might not give the same rows twice.
  const bool stays = statement_.item(*(*table)->from).written;
  if ((stays && !statement_.tables_in(conjunct).empty()) ||
      !try_filtering(**table, statement_[conjunct]))
    return false;
  if (!stays) edits_.replace(conjunct, Template("true"));
  return true;
}

bool Cutter::try_filtering(Table& table, const std::string& condition) const {
  if (condition.empty()) return false;
  const std::string from = statement_[sql::range_of_table(*table.from, statement_.tokens())];
  const auto placed = statement_.place("SELECT FROM " + from + " WHERE " + condition);
  if (!placed || !placed->input.repeatable) return false;
  table.conditions.push_back("(" + condition + ")");
  return true;
}

void Cutter::note_equality(const sql::Expr& conjunct, const Tables& tables) {
  if (conjunct.text != "=" || !conjunct.may_be_builtin()) return;
  const auto side_of = [this](const sql::Expr& expr) {
    const planner::Field* field = field_of(expr, statement_);
    const bool is_scalar = expr.kind == ExprKind::subquery && expr.args.empty();
    return field != nullptr ? Side{{field->item, field->position}}
                            : Side{{}, is_scalar ? expr.query.get() : nullptr};
  };
  const auto note = [&](const Side& target, const Side& source) {
    if (std::ranges::count(tables, target.column.first, &Table::from) > 0)
      equalities_.push_back({target, source});
  };
  if (conjunct.kind == ExprKind::in_subquery) {
    const Side subquery{{}, conjunct.query.get()};
    note(side_of(conjunct.args[0]), subquery);
    if (side_of(conjunct.args[0]).column.first != nullptr)
      equalities_.push_back({subquery, side_of(conjunct.args[0])});
    const sql::Expr& row = conjunct.args[0];
    for (std::size_t i = 0;
         row.kind == ExprKind::row && !sql::has_star(row.args) && i < row.args.size(); ++i) {
      note(side_of(row.args[i]), {{nullptr, i}, conjunct.query.get()});
    }
  } else if (conjunct.kind == ExprKind::any && conjunct.args[1].query &&
             conjunct.args[1].kind == ExprKind::other) {
    note(side_of(conjunct.args[0]), {{}, conjunct.args[1].query.get()});
  } else if (conjunct.kind == ExprKind::operation && conjunct.args.size() == 2) {
    note(side_of(conjunct.args[0]), side_of(conjunct.args[1]));
    note(side_of(conjunct.args[1]), side_of(conjunct.args[0]));
  }
}

void Cutter::note_using(const From& join, const Tables& tables) {
  const auto is_table = [](const From& side) { return side.kind == From::Kind::table; };
  if (!std::ranges::all_of(join.sides, is_table)) return;
  for (const std::string& name : join.using_columns) {
    const auto column_of = [&](const From& side) {
      const planner::Field* field =
          statement_.item(side).fields.find(statement_.names().spelling(name));
      return field != nullptr ? Column{field->item, field->position} : Column{};
    };
    for (const Table* table : tables) {
      const From& other = join.sides[table->from == join.sides.data() ? 1 : 0];
      equalities_.push_back({{column_of(*table->from)}, {column_of(other)}});
    }
  }
}

}  // namespace shoal::gather
