#include <algorithm>

#include "planner/statements.h"

namespace shoal::planner {
namespace {

using sql::Clause;
using sql::Expr;
using sql::ExprKind;

bool is_column(const Expr& expr) {
  return expr.kind == ExprKind::column || (expr.kind == ExprKind::cast && is_column(expr.args[0]));
}

bool is_comparison(const Expr& expr) {
  constexpr std::string_view kOperators[] = {"=", "<>", "<", ">", "<=", ">="};
  if (expr.kind == ExprKind::in || expr.kind == ExprKind::between) return true;
  return expr.kind == ExprKind::operation && expr.args.size() == 2 &&
         std::ranges::find(kOperators, expr.text) != std::end(kOperators);
}

// Chooses the literals of a shape that become parameters.
class Chooser {
 public:
  enum class Reach {
    exact,    // Those whose type and meaning are certain to stay.
    routing,  // Also those that only the plan, and not the lifted text, is indifferent to.
  };

  Chooser(const sql::Shape& shape, std::string_view text, Reach reach)
      : shape_(shape), text_(text), reach_(reach), chosen_(shape.literals.size()) {}

  std::vector<bool> choose(const sql::Query& query) {
    in_insert_ = query.verb == sql::Verb::insert;
    visit(query);
    return std::move(chosen_);
  }

 private:
  void visit(const sql::Query& query) {
    sql::for_each_clause(query, [this](const Expr& expr, Clause clause) {
      if (clause == Clause::stored_value) take_operand(expr);
      if (clause != Clause::ordering || !expr.args.empty()) visit(expr, clause);
    });
  }

  void visit(const Expr& expr, Clause clause) {
    if (expr.query) visit(*expr.query);
    if (expr.kind == ExprKind::call && expr.text == "set_config") return;
    if (expr.kind == ExprKind::cast && expr.location < 0) return;  // type 'literal'
    if (clause == Clause::condition && is_comparison(expr)) {
      if (is_column(expr.args[0])) {
        for (const Expr& operand : expr.args) take_operand(operand);
      } else if (expr.kind == ExprKind::operation && is_column(expr.args[1])) {
        take_operand(expr.args[0]);
      }
    }
    // The pieces of an INSERT are run, and a string may have no type where a parameter needs one.
    const bool indifferent =
        expr.kind == ExprKind::number || (expr.kind == ExprKind::string && !in_insert_);
    if (reach_ == Reach::routing && clause != Clause::ordering && indifferent) take(expr);
    sql::for_each_operand(expr, [&](const Expr& operand) { visit(operand, clause); });
  }

  void take_operand(const Expr& expr) {
    if (expr.kind == ExprKind::number || expr.kind == ExprKind::string) take(expr);
    if (expr.kind == ExprKind::cast && expr.location >= 0 && !expr.has_modifier) {
      take_operand(expr.args[0]);
    }
  }

  // A negative number begins at its sign, which stays in the text.
  void take(const Expr& literal) {
    if (literal.location < 0) return;
    sql::Lexer lexer(text_, true, static_cast<std::size_t>(literal.location));
    sql::Token token = lexer.next();
    if (token.is('-')) token = lexer.next();
    const auto found =
        std::ranges::lower_bound(shape_.literals, token.begin, {}, &sql::Literal::begin);
    if (found != shape_.literals.end() && found->begin == token.begin) {
      chosen_[static_cast<std::size_t>(found - shape_.literals.begin())] = true;
    }
  }

  const sql::Shape& shape_;
  std::string_view text_;
  Reach reach_;
  bool in_insert_ = false;
  std::vector<bool> chosen_;
};

bool is_bare_column(const Expr& expr) {
  return expr.kind == ExprKind::column;
}

bool compares_columns_with_numbers(const Expr& expr) {
  if (expr.kind == ExprKind::conjunction)
    return std::ranges::all_of(expr.args, compares_columns_with_numbers);
  return expr.kind == ExprKind::operation && is_comparison(expr) && is_bare_column(expr.args[0]) &&
         expr.args[1].kind == ExprKind::number;
}

// A number stored as it is may not fit, which a literal shows even if no row matches.
bool adds_number(const sql::Target& target) {
  const Expr& sum = target.value;
  return sum.kind == ExprKind::operation && (sum.text == "+" || sum.text == "-") &&
         sum.args.size() == 2 && is_bare_column(sum.args[0]) && sum.args[0].text == target.name &&
         sum.args[1].kind == ExprKind::number;
}

bool is_plain_value(const Expr& expr) {
  return expr.kind == ExprKind::number || expr.kind == ExprKind::null ||
         expr.kind == ExprKind::boolean || expr.kind == ExprKind::clock_value;
}

// A write whose numbers mean the same as parameters, and whose text no trigger can look at.
bool is_plain_write(const sql::Query& query, const Context& context) {
  if (!query.writes() || query.verb == sql::Verb::merge || !query.with.empty() ||
      !query.from.empty() || !query.outputs.empty() || !query.branches.empty() ||
      !query.subscripts.empty()) {
    return false;
  }
  const catalog::Relation* table = Names(context).find(query.target->table).relation;
  if (table == nullptr || table->kind != catalog::RelationKind::table || table->row_security ||
      table->on_write.unshareable) {
    return false;
  }
  if (query.verb != sql::Verb::insert) {
    return query.where && compares_columns_with_numbers(*query.where) &&
           std::ranges::all_of(query.assignments, adds_number);
  }
  return query.inputs.size() == 1 && query.inputs[0].is_bare_values() &&
         query.inputs[0].rows.size() == 1 &&
         std::ranges::all_of(query.inputs[0].rows[0], is_plain_value);
}

std::optional<Lifted> lift(const sql::Query& query, std::string_view text, const sql::Shape& shape,
                           Chooser::Reach reach, const Context& context) {
  const std::vector<bool> chosen = Chooser(shape, text, reach).choose(query);
  // Twin subqueries would get different parameters.
  Lifted lifted{.is_exact = reach == Chooser::Reach::exact && !sql::matches_subqueries(query)};
  sql::Splice splice(text);
  std::size_t copied = 0;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (!chosen[i]) continue;
    const sql::Literal& literal = shape.literals[i];
    lifted.literals.push_back(i);
    lifted.types.push_back(text[literal.begin] == '\'' ? 0 : number_type(literal.value));
    splice.copy({copied, literal.begin});
    if (sql::is_word_character(text[literal.begin - 1])) splice.add(" ");
    splice.add("$").add(std::to_string(lifted.literals.size()));
    copied = literal.end;
    if (copied < text.size() && sql::is_word_character(text[copied])) splice.add(" ");
  }
  if (lifted.literals.size() > kMaxParameters) return std::nullopt;
  lifted.sql = splice.copy_from(copied).take_text();
  try {
    lifted.plan = plan_statement(lifted.sql, context);
  } catch (const Error&) {
    return std::nullopt;  // Planning the client's own text words the error, if it has one.
  }
  if (!lifted.plan.id_readings.empty()) return std::nullopt;  // They are found by their text.
  lifted.is_plain_write = lifted.plan.generic_plan_is_safe &&
                          lifted.literals.size() == shape.literals.size() &&
                          is_plain_write(query, context);
  const Action& action = lifted.plan.action;
  if (std::holds_alternative<Routed>(action) || std::holds_alternative<Insert>(action))
    return lifted;
  return std::nullopt;
}

}  // namespace

std::optional<Lifted> lift_literals(std::string_view text, const sql::Shape& shape,
                                    const Context& context) {
  const auto statement = sql::parse(text, {context.client_encoding, true});
  const auto* query = statement ? std::get_if<sql::Query>(&statement->body) : nullptr;
  if (query == nullptr || !context.standard_conforming_strings) return std::nullopt;

  std::optional<Lifted> exact = lift(*query, text, shape, Chooser::Reach::exact, context);
  // Unlike `shareable`, this does not depend on the literals that are left.
  const bool quick = exact && exact->plan.generic_plan_is_safe && !exact->plan.effects.unshareable;
  if (!exact || quick || exact->literals.size() == shape.literals.size()) return exact;
  // The pieces of a statement that spans shards are cut from the lifted text.
  const auto* routed = std::get_if<Routed>(&exact->plan.action);
  if (routed != nullptr && !routed->obstacle.empty() && routed->keyless) return exact;
  std::optional<Lifted> wide = lift(*query, text, shape, Chooser::Reach::routing, context);
  if (!wide) return exact;
  wide->plan.shareable = false;
  return wide;
}

}  // namespace shoal::planner
