#include <algorithm>

#include "catalog/locality_prover.h"

namespace shoal::catalog::locality {
namespace {

using sql::Expr;
using sql::ExprKind;

const std::string kElement = "[]";

bool is_equality(const Expr& expr) {
  return expr.text == "=" && expr.may_be_builtin();
}

bool keeps_value(const Expr& cast) {
  constexpr std::string_view kKeyTypes[] = {"int2", "int4", "int8", "text", "varchar", "uuid"};
  return cast.kind == ExprKind::cast && !cast.has_modifier && cast.may_be_builtin() &&
         std::ranges::count(kKeyTypes, cast.text) > 0;
}

Marks array_of(const Marks& element) {
  Marks array;
  array.set_field(kElement, element);
  return array;
}

void add_pins(Pins& to, const Pins& more) {
  for (const auto& [column, marks] : more) to[column].add(marks);
}

// What holds whichever alternative is true.
template <typename PinsOf>
Pins either(std::span<const Expr> alternatives, const PinsOf& pins_of) {
  Pins common = pins_of(alternatives[0]);
  for (const Expr& alternative : alternatives.subspan(1)) {
    if (common.empty()) break;
    Pins pins = pins_of(alternative);
    for (auto& [column, marks] : common) marks.meet(pins[column]);
  }
  return common;
}

}  // namespace

void Prover::walk(const std::vector<Expr>& list, const Scope& scope) {
  for (const Expr& expr : list) value(expr, scope);
}

// Judges the expression's subqueries and calls too.
Marks Prover::value(const Expr& expr, const Scope& scope) {
  switch (expr.kind) {
    case ExprKind::null:
      return {.null = true};
    case ExprKind::column:
      return column(expr, scope);
    case ExprKind::call:
      return call(expr, scope);
    case ExprKind::field:
      call_blindly(expr.text);
      return {};
    case ExprKind::parameter: {
      const auto number = static_cast<std::size_t>(expr.number);
      if (const auto& given = frame_.executed_with)
        return number < given->size() ? (*given)[number] : Marks{};
      const Marks* found = variable("$" + std::to_string(number + 1));
      return found == nullptr ? Marks{} : *found;
    }
    case ExprKind::cast: {
      const Marks inner = value(expr.args[0], scope);
      return keeps_value(expr) || inner.null ? inner : Marks{};
    }
    default:
      return computed_value(expr, scope);
  }
}

Marks Prover::computed_value(const Expr& expr, const Scope& scope) {
  const auto symbol = catalog_.operators.find(expr.text);
  if (symbol != catalog_.operators.end() && expr.kind != ExprKind::string) {
    for (const std::string& name : symbol->second) call_blindly(name);
  }
  std::vector<Marks> operands;
  std::optional<Marks> chosen;
  for (const Expr& operand : expr.args) {
    operands.push_back(value(operand, scope));
    if (!operand.is_result && expr.kind != ExprKind::array) continue;
    if (!chosen) chosen = Marks{.null = true};
    chosen->meet(operands.back());
  }
  if (expr.query) {
    const Marks first = query(*expr.query, scope).first();
    if (expr.kind == ExprKind::other) return array_of(first);
    return expr.kind == ExprKind::subquery && expr.args.empty() ? first : Marks{};
  }
  if (chosen) return expr.kind == ExprKind::array ? array_of(*chosen) : *chosen;
  const bool takes_field = expr.args.size() == 2 && expr.args[1].kind == ExprKind::field;
  return takes_field ? operands[0].field(expr.args[1].text) : Marks{};
}

Marks Prover::value_if_confined(const Expr& expr, const Scope& scope) {
  Marks marks;
  return apart([&] { marks = value(expr, scope); }).stray.empty() ? marks : Marks{};
}

// Where NULL and false are alike, IN needs only the subquery's rows that can match.
void Prover::condition(const Expr& expr, const Scope& scope) {
  if (expr.kind == ExprKind::conjunction || expr.kind == ExprKind::disjunction) {
    for (const Expr& part : expr.args) condition(part, scope);
  } else if (expr.kind == ExprKind::in_subquery && is_equality(expr)) {
    Pins pins;
    const Expr& tested = expr.args[0];
    for (const Expr& item : tested.kind == ExprKind::row ? tested.args : expr.args)
      pins.emplace(pins.size(), value(item, scope));
    query(*expr.query, scope, sql::has_star(tested.args) ? Pins{} : pins);
  } else {
    value(expr, scope);
  }
}

std::optional<Prover::Place> Prover::place_of(const Expr& expr, const Scope& scope) {
  if (keeps_value(expr) && expr.text != "uuid") return place_of(expr.args[0], scope);
  if (expr.kind != ExprKind::column) return std::nullopt;
  if (frame_.body != nullptr && frame_.body->prefers_variables && !frame_.executed_with &&
      variable(expr.qualifier.empty() ? expr.text : expr.qualifier) != nullptr) {
    return std::nullopt;
  }
  std::optional<Place> found;
  for (std::size_t i = 0; i < scope.items.size(); ++i) {
    if (!expr.qualifier.empty() && expr.qualifier != scope.items[i].name) continue;
    const std::vector<std::string>& names = scope.items[i].columns.names;
    const auto name = std::ranges::find(names, expr.text);
    if (name == names.end()) continue;
    if (found) return scope.merged.contains(expr.text) ? found : std::nullopt;
    found = Place{i, static_cast<std::size_t>(name - names.begin())};
  }
  return found;
}

Marks Prover::column(const Expr& expr, const Scope& scope) {
  // In PL/pgSQL it is an error for a name to be both a column and a variable.
  const bool procedural = frame_.body != nullptr && frame_.body->procedural;
  const bool prefers_variables = procedural && frame_.body->prefers_variables;
  const std::string& head = expr.qualifier.empty() ? expr.text : expr.qualifier;
  bool may_be_hidden = false;
  for (const Scope* level = &scope; level != nullptr; level = level->outer) {
    if (const auto place = place_of(expr, *level)) {
      return may_be_hidden ? Marks{} : level->items[place->item].columns.values[place->column];
    }
    if (prefers_variables && variable(head) != nullptr) break;
    for (const Item& item : level->items) {
      if (item.name == expr.qualifier && !item.name.empty()) {
        call_blindly(expr.text);
        return {};
      }
      if (!expr.qualifier.empty()) continue;
      if (item.name == expr.text || std::ranges::count(item.columns.names, expr.text) > 0)
        return {};
      may_be_hidden |= item.columns.partial;
    }
  }
  if (may_be_hidden && !procedural) return {};
  if (const Marks* found = variable(head))
    return expr.qualifier.empty() ? *found : found->field(expr.text);
  const Marks* labelled = variable(expr.text);
  return labelled == nullptr ? Marks{} : *labelled;
}

Marks Prover::call(const Expr& expr, const Scope& scope) {
  std::map<const Expr*, Marks> given;
  sql::for_each_operand(expr, [&](const Expr& operand) {
    const bool named = operand.kind == ExprKind::other && !operand.qualifier.empty();
    const Expr& argument = named ? operand.args[0] : operand;
    given[&argument] = value(argument, scope);
  });
  if (expr.text.find(kAnyName) != std::string::npos)
    stray("It calls a function by a computed name.");
  const Function* function = catalog_.find_function(expr.text);
  if (function == nullptr) return {};
  if (function->builtin && expr.args.size() == 1) {
    const Marks& only = given[expr.args.data()];
    if (expr.text == "min" || expr.text == "max") return only.field("");
    if (expr.text == "array_agg") return array_of(only);
  }
  std::optional<Marks> result;
  for (const Routine& routine : function->routines) {
    const auto arguments = routine.arguments_in(expr);
    if (!arguments) continue;
    std::vector<Marks> marks;
    for (std::size_t i = 0; i < arguments->size(); ++i) {
      const Expr* argument = (*arguments)[i];
      marks.push_back(given[argument]);
      if (argument == nullptr || !routine.parameters[i].output) continue;
      // CALL assigns to it.
      if (argument->kind == ExprKind::parameter)
        assign({"$" + std::to_string(argument->number + 1)}, {});
      if (argument->kind == ExprKind::column) assign({argument->text}, {});
    }
    if (!result) result = Marks{.null = true};
    result->meet(routine.uses_sharded ? call(routine, marks) : Marks{});
  }
  if (!result) call_blindly(expr.text);
  return result.value_or(Marks{});
}

// For a function that may be called with any arguments.
void Prover::call_blindly(const std::string& name) {
  const Function* function = catalog_.find_function(name);
  if (function == nullptr || !looks_at_shards(function->effects)) return;
  if (function->routines.empty()) stray("It calls " + name + ", which runs SQL of its own.");
  for (const Routine& routine : function->routines) {
    if (routine.uses_sharded) call(routine, std::vector<Marks>(routine.parameters.size()));
  }
}

Pins Prover::pins_of_equality(const Expr& left, const Expr& right, const Scope& scope,
                              std::size_t item) {
  Pins pins;
  if (left.kind == ExprKind::row && right.kind == ExprKind::row) {
    if (left.args.size() != right.args.size() || has_star(left.args) || has_star(right.args))
      return pins;
    for (std::size_t i = 0; i < left.args.size(); ++i)
      add_pins(pins, pins_of_equality(left.args[i], right.args[i], scope, item));
    return pins;
  }
  for (const auto& [own, other] : {std::pair(&left, &right), std::pair(&right, &left)}) {
    const auto place = place_of(*own, scope);
    if (place && place->item == item) pins[place->column].add(value_if_confined(*other, scope));
  }
  return pins;
}

// What is known of the item's columns where `condition` is true.
Pins Prover::pins_of(const Expr& condition, const Scope& scope, std::size_t item) {
  const std::vector<Expr>& args = condition.args;
  Pins pins;
  if (condition.kind == ExprKind::current_of && item == 0) {
    for (std::size_t i = 0; i < scope.items[0].columns.names.size(); ++i) pins[i].null = true;
  } else if (condition.kind == ExprKind::conjunction) {
    for (const Expr& part : args) add_pins(pins, pins_of(part, scope, item));
  } else if (condition.kind == ExprKind::disjunction) {
    return either(args, [&](const Expr& part) { return pins_of(part, scope, item); });
  }
  if (args.empty() || !is_equality(condition)) return pins;
  if (condition.kind == ExprKind::operation || condition.kind == ExprKind::in) {
    if (args.size() < 2) return pins;
    return either(std::span(args).subspan(1),
                  [&](const Expr& other) { return pins_of_equality(args[0], other, scope, item); });
  }
  const auto place = place_of(args[0], scope);
  if (!place || place->item != item) return pins;
  if (condition.kind == ExprKind::any) {
    pins[place->column] = value_if_confined(args[1], scope).field(kElement);
  } else if (condition.kind == ExprKind::in_subquery) {
    Marks marks;
    if (apart([&] { marks = query(*condition.query, scope).first(); }).stray.empty())
      pins[place->column] = marks;
  }
  return pins;
}

}  // namespace shoal::catalog::locality
