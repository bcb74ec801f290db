// Finds the writes that may share a transaction. Only the few forms that are known to be safe pass,
// and each means the same, or fails, when its literals are parameters.

#include <fmt/core.h>

#include <algorithm>

#include "base/oids.h"
#include "base/text.h"
#include "planner/clock.h"
#include "planner/shared_write.h"
#include "planner/statements.h"

namespace shoal::planner {
namespace {

using sql::Expr;
using sql::ExprKind;
using Operand = SharedWrite::Operand;

constexpr std::size_t kLongestSharedText = 8 * 1024;
constexpr std::size_t kLongestUncutName = 63;
constexpr Oid kBool = 16, kFloat4 = 700, kFloat8 = 701, kInterval = 1186, kIntervalArray = 1187;

template <typename T, typename Item>
bool is_among(const T& value, std::initializer_list<Item> list) {
  return std::ranges::find(list, value) != list.end();
}

bool is_integer_type(Oid type) {
  return is_among(type, {oid::kInt2, oid::kInt4, oid::kInt8});
}

// Answers are held until the commit, so their size must be known.
bool is_short_type(Oid type) {
  return is_integer_type(type) || is_among(type, {kBool, kFloat4, kFloat8, oid::kUuid, oid::kDate,
                                                  oid::kTimestamp, oid::kTimestamptz});
}

const Expr& without_sign(const Expr& expr) {
  const bool is_negation = expr.kind == ExprKind::operation && expr.text == "-" &&
                           expr.args.size() == 1 && expr.may_be_builtin();
  return is_negation ? expr.args[0] : expr;
}

bool is_uncast_constant(const Expr& expr) {
  using enum ExprKind;
  return is_among(without_sign(expr).kind, {null, boolean, number, string, parameter});
}

// The literal or the parameter, without its sign and its cast; null if it is no constant.
const Expr* core_of_constant(const Expr& expr) {
  const Expr* inner = &without_sign(expr);
  if (inner->kind == ExprKind::cast) {
    const bool is_builtin = cast_type(*inner) != 0 ||
                            (inner->may_be_builtin() &&
                             is_among(inner->text, {"bool", "float8", "json", "jsonb", "bytea"}));
    if (!is_builtin || inner->has_modifier || inner->to_array) return nullptr;
    inner = inner->args.data();
  }
  return is_uncast_constant(*inner) ? &without_sign(*inner) : nullptr;
}

Operand operand_of(const Expr& core) {
  if (core.kind == ExprKind::parameter) return {static_cast<std::size_t>(core.number)};
  return {std::nullopt, core.text,
          core.kind == ExprKind::number ? number_type(core.text) : oid::kText};
}

// For a check or a default.
bool is_indifferent_code(std::string_view code, const catalog::Catalog& catalog) {
  if (code == "gen_random_uuid()") return true;
  sql::Lexer lexer(code);
  sql::Token name;
  for (auto token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    const sql::Token called = std::exchange(name, token);
    if (!token.is('(')) continue;
    const catalog::Function* function = catalog.find_function(
        called.kind == sql::TokenKind::quoted_name ? called.text.substr(1, called.text.size() - 2)
                                                   : called.text);
    if (function != nullptr && function->volatility != 'i' &&
        (!function->builtin || function->effects != catalog::Effects())) {
      return false;
    }
  }
  return !mentions_clock(code);
}

std::string check_sql_of(const catalog::Relation& table, const catalog::Plain& plain,
                         const Names& names) {
  std::string sql =
      fmt::format("SELECT shoal.require_plain({}, {}, {}, {}, ARRAY[''",
                  quote_literal(quote_name(table.schema) + "." + quote_name(table.name)),
                  names.catalog().version, plain.is_referenced, plain.defers_checks);
  for (std::size_t i = 0; i < table.columns.size(); ++i) {
    if (!plain.is_observed[i]) sql += ", " + quote_literal(table.columns[i].name);
  }
  return names.client_text(sql + "])");
}

class SharingJudge {
 public:
  SharingJudge(const sql::Query& query, const Request& request, const catalog::Relation& table,
               const catalog::Plain& plain)
      : query_(query),
        request_(request),
        table_(table),
        plain_(plain),
        pinned_(table.columns.size()) {}

  std::optional<SharedWrite> judge(bool router_draws_ids) {
    const auto is_short = [this](const sql::Target& output) {
      const auto column = column_of(output.value);
      return column && is_short_type(table_.columns[*column].type);
    };
    if (!read_words() || !has_indifferent_checks() ||
        !std::ranges::all_of(query_.outputs, is_short)) {
      return std::nullopt;
    }
    SharedWrite write{table_.oid, uses_.size(), query_.verb != sql::Verb::insert};
    if (!(write.finds_row ? is_plain_change() : is_plain_insert(router_draws_ids)))
      return std::nullopt;
    write.key = unique_key();
    if (write.finds_row && write.key.empty()) return std::nullopt;
    if (query_.verb == sql::Verb::update && query_.outputs.empty()) write.sum = as_sum();
    write.check_sql = check_sql_of(table_, plain_, request_.names);
    return write;
  }

 private:
  // A long name earns a notice each time that it is parsed, and the tree shows CASE as COALESCE.
  bool read_words() {
    sql::Lexer lexer = request_.lexer();
    for (auto token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
      const bool is_name =
          token.kind == sql::TokenKind::word || token.kind == sql::TokenKind::quoted_name;
      if (token.is("case") || (is_name && token.text.size() > kLongestUncutName)) return false;
      if (token.kind != sql::TokenKind::parameter) continue;
      if (token.text.size() > std::string_view("$999").size()) return false;
      const std::size_t number = std::stoul(std::string(token.text.substr(1)));
      if (number == 0) return false;
      uses_.resize(std::max(uses_.size(), number));
      ++uses_[number - 1];
    }
    return true;
  }

  bool has_indifferent_checks() const {
    return std::ranges::all_of(table_.code.on_write, [this](const std::string& code) {
      return std::ranges::count(table_.columns, code, &catalog::Column::default_sql) > 0 ||
             is_indifferent_code(code, request_.names.catalog());
    });
  }

  std::optional<std::size_t> column_named(std::string_view name) const {
    const auto found =
        std::ranges::find(table_.columns, request_.names.spelling(name), &catalog::Column::name);
    if (found == table_.columns.end()) return std::nullopt;
    return static_cast<std::size_t>(found - table_.columns.begin());
  }

  std::optional<std::size_t> column_of(const Expr& expr) const {
    return expr.kind == ExprKind::column ? column_named(expr.text) : std::nullopt;
  }

  // Extensions give these symbols to their own types.
  bool is_operation(const Expr& expr, std::initializer_list<const char*> symbols) const {
    if (expr.kind != ExprKind::operation || expr.args.size() != 2 || !expr.may_be_builtin() ||
        !is_among(expr.text, symbols)) {
      return false;
    }
    const catalog::Catalog& catalog = request_.names.catalog();
    const auto others = catalog.operators.find(expr.text);
    if (others == catalog.operators.end()) return true;
    return std::ranges::count(request_.names.path(), "pg_catalog") == 0 &&
           std::ranges::all_of(others->second, [&](const std::string& name) {
             const catalog::Function* function = catalog.find_function(name);
             return function != nullptr && function->volatility == 'i';
           });
  }

  bool is_plain_condition(const Expr& expr) {
    if (expr.kind == ExprKind::conjunction)
      return std::ranges::all_of(expr.args,
                                 [&](const Expr& part) { return is_plain_condition(part); });
    const bool compares = is_operation(expr, {"=", "<>", "<", "<=", ">", ">="});
    if (!compares && expr.kind != ExprKind::is_null) return false;
    const auto column = column_of(expr.args[0]);
    const Expr* constant = compares ? core_of_constant(expr.args[1]) : nullptr;
    if (!column || (compares && constant == nullptr)) return false;
    tested_.push_back(*column);
    if (compares && expr.text == "=") pinned_[*column] = constant;
    return true;
  }

  // `column` or COALESCE(column, constant).
  bool is_old_value(const Expr& expr, std::size_t column) const {
    if (column_of(expr) == column) return true;
    return expr.kind == ExprKind::other && expr.args.size() == 2 && expr.args[0].is_result &&
           column_of(expr.args[0]) == column && is_uncast_constant(expr.args[1]);
  }

  // A literal is read by an interval's modifier, and a parameter is not.
  bool is_storable(const Expr& value, std::size_t column) const {
    return core_of_constant(value) != nullptr &&
           !is_among(table_.columns[column].type, {kInterval, kIntervalArray});
  }

  // A literal that does not fit is an error even in an assignment that does not run.
  bool is_plain_assignment(const sql::Target& target, bool may_not_run) const {
    const auto column = column_named(target.name);
    if (!column || table_.key_place(*column) || is_unique(*column)) return false;
    if (plain_.defers_checks && plain_.is_observed[*column]) return false;
    const Expr& value = target.value;
    if (column_of(value)) return true;
    if (!is_operation(value, {"+", "-", "*"})) return !may_not_run && is_storable(value, *column);
    const Expr& operand = value.args[1];
    return is_old_value(value.args[0], *column) &&
           (column_of(operand) || is_uncast_constant(operand) ||
            (!may_not_run && core_of_constant(operand) != nullptr));
  }

  // A foreign key may refer to it, or to a column that is generated from it, and then a change has
  // other rows to find.
  bool is_unique(std::size_t column) const {
    const auto may_follow = [&](std::size_t indexed) {
      return indexed == column || (plain_.is_referenced && table_.columns[indexed].generated &&
                                   plain_.is_observed[column]);
    };
    return std::ranges::any_of(table_.indexes, [&](const catalog::Index& index) {
      return index.unique && std::ranges::any_of(index.columns, may_follow);
    });
  }

  bool is_plain_change() {
    if (query_.verb == sql::Verb::remove && plain_.is_referenced) return false;
    return query_.where && is_plain_condition(*query_.where) &&
           std::ranges::all_of(query_.assignments, [this](const sql::Target& target) {
             return is_plain_assignment(target, false);
           });
  }

  bool is_plain_conflict(const sql::Branch& branch) const {
    const auto is_named = [this](const Expr& expr) { return column_of(expr).has_value(); };
    return !branch.condition && std::ranges::all_of(branch.arbiter, is_named) &&
           std::ranges::all_of(branch.assignments, [this](const sql::Target& target) {
             return is_plain_assignment(target, true);
           });
  }

  bool is_plain_insert(bool router_draws_ids) {
    // By the commit, another client's write might have mended what this one broke.
    if (plain_.defers_checks || query_.inputs.size() != 1 || !query_.inputs[0].is_bare_values() ||
        query_.inputs[0].rows.size() != 1 || query_.overriding != sql::Overriding::none) {
      return false;
    }
    const std::vector<Expr>& row = query_.inputs[0].rows[0];
    if (row.size() > (query_.columns.empty() ? table_.columns.size() : query_.columns.size()))
      return false;
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (row[i].kind == ExprKind::default_value) continue;
      const auto column = query_.columns.empty() ? i : column_named(query_.columns[i]);
      if (!column || !is_storable(row[i], *column)) return false;
      pinned_[*column] = core_of_constant(row[i]);
    }
    for (std::size_t i = 0; i < pinned_.size(); ++i) {
      const catalog::Column& column = table_.columns[i];
      // A second run would draw another number, and currval would be some other connection's.
      if (pinned_[i] == nullptr &&
          !(column.uses_sequence
                ? router_draws_ids
                : is_indifferent_code(column.default_sql, request_.names.catalog()))) {
        return false;
      }
    }
    return std::ranges::all_of(query_.branches,
                               [this](const auto& branch) { return is_plain_conflict(branch); });
  }

  std::vector<Operand> unique_key() const {
    const auto is_pinned = [this](std::size_t column) { return pinned_[column] != nullptr; };
    std::vector<Operand> key;
    for (const catalog::Index& index : table_.indexes) {
      if (!index.unique || !std::ranges::all_of(index.columns, is_pinned)) continue;
      for (const std::size_t column : index.columns) key.push_back(operand_of(*pinned_[column]));
      break;
    }
    return key;
  }

  // The constant that the assignment adds, if nothing can see the values that a sum passes over.
  const Expr* addend_of(const sql::Target& target) const {
    const std::size_t column = column_named(target.name).value_or(0);
    if (!is_operation(target.value, {"+", "-"}) || !is_integer_type(table_.columns[column].type) ||
        plain_.is_observed[column] || std::ranges::count(tested_, column) > 0) {
      return nullptr;
    }
    const Expr& operand = without_sign(target.value.args[1]);
    if (operand.kind == ExprKind::cast && !is_integer_type(cast_type(operand))) return nullptr;
    const Expr* core = core_of_constant(operand);
    if (core != nullptr && core->kind == ExprKind::parameter)
      return uses_[static_cast<std::size_t>(core->number)] == 1 ? core : nullptr;
    return operand.kind == ExprKind::number ? core : nullptr;
  }

  std::optional<SharedWrite::Sum> as_sum() const {
    SharedWrite::Sum sum;
    sql::Splice splice(request_.text);
    std::size_t copied = 0, parameters = uses_.size();
    for (const sql::Target& target : query_.assignments) {
      const Expr* addend = addend_of(target);
      if (addend == nullptr) return std::nullopt;
      sum.addends.push_back(operand_of(*addend));
      if (const Expr& old = target.value.args[0]; old.kind != ExprKind::column)
        sum.fallbacks.push_back(operand_of(without_sign(old.args[1])));
      if (addend->kind == ExprKind::parameter) continue;

      sql::Lexer lexer = request_.lexer(static_cast<std::size_t>(std::max(addend->location, 0)));
      const sql::Token first = lexer.next();
      const sql::Token digits = first.is('-') ? lexer.next() : first;
      if (digits.kind != sql::TokenKind::number || first.begin < copied) return std::nullopt;
      splice.copy({copied, first.begin});
      splice.add(fmt::format(" ${}::pg_catalog.{} ", ++parameters,
                             sum.addends.back().type == oid::kInt4 ? "int4" : "int8"));
      copied = digits.end();
    }
    if (copied > 0) sum.sql = splice.copy_from(copied).take_text();
    return sum;
  }

  const sql::Query& query_;
  const Request& request_;
  const catalog::Relation& table_;
  const catalog::Plain& plain_;
  std::vector<const Expr*> pinned_;  // By column, the constant that it equals or is given.
  std::vector<std::size_t> tested_;  // The columns of WHERE.
  std::vector<int> uses_;            // By parameter.
};

}  // namespace

std::shared_ptr<const SharedWrite> plan_shared_write(const sql::Query& query, const Plan& plan,
                                                     const Request& request) {
  const catalog::Effects& effects = plan.effects;
  if (!query.writes() || query.verb == sql::Verb::merge || !query.with.empty() ||
      !query.from.empty() || !query.subscripts.empty() || !is_any<Routed, Insert>(plan) ||
      request.text.size() > kLongestSharedText || plan.reads_clock_when_parsed ||
      effects.writes_reference || effects.sends_errands || effects.notifies ||
      effects.holds_state || effects.changes_settings || effects.recalls_ids) {
    return nullptr;
  }
  const catalog::Relation* table = request.names.find(query.target->table).relation;
  if (table == nullptr || !table->plain) return nullptr;
  try {
    auto write = SharingJudge(query, request, *table, *table->plain).judge(is_any<Insert>(plan));
    return write ? std::make_shared<SharedWrite>(std::move(*write)) : nullptr;
  } catch (const Error&) {
    return nullptr;  // The client's encoding cannot spell one of the table's names.
  }
}

}  // namespace shoal::planner
