// The clock in expressions and views.

#include "planner/clock.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>

#include "base/text.h"
#include "planner/clock_rewriter.h"
#include "planner/refusal.h"

namespace shoal::planner {
namespace {

using sql::Expr;
using sql::ExprKind;
using sql::Token;
using sql::TokenKind;

constexpr std::string_view kSelect = "SELECT ";
constexpr std::string_view kFunctions[] = {"now", "transaction_timestamp", "statement_timestamp",
                                           "age"};
// With the types that take their precisions.
constexpr std::pair<std::string_view, std::string_view> kKeywords[] = {
    {"current_timestamp", "timestamptz"},
    {"localtimestamp", "timestamp"},
    {"current_time", "timetz"},
    {"localtime", "time"},
    {"current_date", "date"}};

bool is_one_of(const Token& token, std::initializer_list<std::string_view> keywords) {
  return std::ranges::any_of(keywords, [&](std::string_view word) { return token.is(word); });
}

std::size_t offset(int location) {
  return static_cast<std::size_t>(location);
}

// How many days from today the literal is.
std::optional<int> days_of(std::string_view literal) {
  constexpr std::pair<std::string_view, int> kDays[] = {
      {"yesterday", -1}, {"today", 0}, {"tomorrow", 1}};
  for (const auto& [word, days] : kDays) {
    if (literal.size() == word.size() && lowercase(literal) == word) return days;
  }
  return std::nullopt;
}

std::string date_after(const std::string& instant, int days) {
  using namespace std::chrono;
  const auto field = [&](std::size_t at) { return std::stoi(instant.substr(at)); };
  const year_month_day date(sys_days(year(field(0)) / field(5) / field(8)) +
                            std::chrono::days(days));
  return fmt::format("{:04}-{:02}-{:02}", static_cast<int>(date.year()),
                     static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()));
}

std::optional<Piece> rewrite_query(ClockRewriter::Job job) {
  const auto statement = parse_query(job.request);
  if (!statement) return std::nullopt;
  ClockRewriter rewriter(job);
  rewriter.visit(*statement);
  return rewriter.finish();
}

// Its query is kept, to be run at other times.
bool creates_materialized_view(sql::Lexer lexer) {
  Token token = lexer.next();
  while (token.kind != TokenKind::end && !is_one_of(token, {"table", "into", "materialized"})) {
    token = lexer.next();
  }
  return token.is("materialized") && lexer.next().is("view");
}

}  // namespace

Error cannot_pin(const std::string& what, std::string hint) {
  return unsupported("cannot give " + what + " the transaction's time on a second shard",
                     std::move(hint));
}

ClockRewriter::ClockRewriter(Job& job, std::string_view catalog_text)
    : Rewriter(job.request, catalog_text), job_(job) {}

void ClockRewriter::visit(const sql::Statement& statement) {
  const auto& body = statement.body;
  if (const auto* query = std::get_if<sql::Query>(&body)) walk(*query);
  if (const auto* call = std::get_if<sql::CallProcedure>(&body)) walk(call->query);
  if (const auto* declare = std::get_if<sql::Declare>(&body)) walk(declare->query);
  if (const auto* copy = std::get_if<sql::Copy>(&body)) pin_copy(*copy);
  const auto* create = std::get_if<sql::CreateAs>(&body);
  if (create != nullptr && create->query && !creates_materialized_view(lexer(0))) {
    walk(*create->query);
  }
}

void ClockRewriter::on_query(const sql::Query& query) {
  if (query.writes()) pin_defaults(query);
}

void ClockRewriter::on_expression(const Expr& expr) {
  if (expr.kind == ExprKind::clock_value) pin_keyword(expr);
  if (expr.kind == ExprKind::call) pin_call(expr);
  if (expr.kind == ExprKind::cast) pin_literal(expr);
}

void ClockRewriter::pin_keyword(const Expr& value) {
  job_.use.transaction = true;
  if (job_.instants.transaction.empty()) return;
  sql::Lexer tokens = lexer(offset(value.location));
  const Token word = tokens.next();
  const auto& [name, type] =
      *std::ranges::find_if(kKeywords, [&](const auto& keyword) { return word.is(keyword.first); });
  const std::string call = fmt::format("shoal.{}('{}')", name, job_.instants.transaction);
  if (!tokens.next().is('(')) return replace({word.begin, word.end()}, call);
  const Token precision = tokens.next();
  replace({word.begin, tokens.next().end()},
          fmt::format("CAST({} AS pg_catalog.{}({}))", call, type, precision.text));
}

void ClockRewriter::pin_call(const Expr& call) {
  const bool is_age = call.text == "age";
  if (std::ranges::count(kFunctions, call.text) == 0 || !call.may_be_builtin() ||
      call.args.size() != (is_age ? 1 : 0) || call.call->aggregate_syntax || call.call->over) {
    return;
  }
  const bool may_be_users = call.schema.empty() && names_.catalog().functions.contains(call.text);
  if (may_be_users && (is_age || (!is_catalog_text_ && names_.searches("pg_catalog")))) return;

  const bool of_statement = call.text == "statement_timestamp";
  (of_statement ? job_.use.statement : job_.use.transaction) = true;
  const std::string& instant = of_statement ? job_.instants.statement : job_.instants.transaction;
  if (instant.empty()) return;
  const Token open = find_opening(lexer(offset(call.location)));
  replace({offset(call.location), open.end()},
          is_age ? fmt::format("shoal.age(shoal.current_date('{}'), ", instant)
                 : fmt::format("shoal.{}('{}'", call.text, instant));
}

// Without a cast, only a server knows whether the literal is a time.
void ClockRewriter::pin_literal(const Expr& cast) {
  const Expr& literal = cast.args[0];
  if (literal.kind != ExprKind::string || !is_clock_word(literal.text) || cast.to_array ||
      !cast.may_be_builtin()) {
    return;
  }
  const std::optional<int> days = days_of(literal.text);
  const bool has_date =
      cast.text == "timestamptz" || cast.text == "timestamp" || cast.text == "date";
  if (!has_date && (days || (cast.text != "time" && cast.text != "timetz"))) return;
  job_.use.transaction = job_.use.literal = true;
  const std::string& instant = job_.instants.transaction;
  if (instant.empty()) return;
  const Token token = lexer(offset(literal.location)).next();
  const std::string value =
      days ? date_after(instant, *days) : instant.substr(has_date ? 0 : instant.find('T') + 1);
  replace({token.begin, token.end()}, quote_literal(value));
}

void ClockRewriter::on_table(const sql::From& from) {
  const catalog::Relation* view = relation_of(from);
  if (view == nullptr || !needs_pinning(*view)) return;
  if (!has_rights(*view)) {
    throw cannot_pin("view " + quoted(view->name),
                     "Let the role read the view and its tables, or make it security_invoker.");
  }
  replace_view(from, own_text(*pinned(view->view_sql, false)));
}

const std::optional<std::string>& ClockRewriter::pinned(const std::string& sql,
                                                        bool is_expression) {
  const auto [entry, added] = job_.pinned.try_emplace(&sql);
  if (!added) return entry->second;
  const sql::DepthGuard guard(job_.depth);
  const std::string query = is_expression ? std::string(kSelect) + sql : sql;
  ClockRewriter inner(job_, query);
  const auto statement = sql::parse(query, {});
  if (statement) inner.visit(*statement);
  if (const auto piece = inner.finish()) {
    entry->second = piece->sql.substr(query.size() - sql.size());
  }
  return entry->second;
}

bool ClockRewriter::needs_pinning(const catalog::Relation& view) {
  return view.kind == catalog::RelationKind::view && view.clock_roles &&
         pinned(view.view_sql, false);
}

std::string ClockRewriter::own_text(const std::string& catalog_text) const {
  if (!names_.dialect().standard_strings && catalog_text.find('\\') != std::string::npos) {
    throw cannot_pin("a view or a default with a backslash", "Set standard_conforming_strings.");
  }
  return names_.client_text(catalog_text);
}

bool ClockRewriter::has_rights(const catalog::Relation& relation) const {
  return !relation.clock_roles || is_role_among(*relation.clock_roles);
}

ClockUse find_clock_use(const sql::Statement& statement, const Request& request) {
  ClockRewriter::Job job{request};
  if (request.names.has_several_shards()) ClockRewriter(job).visit(statement);
  return job.use;
}

bool mentions_clock(std::string_view sql) {
  sql::Lexer lexer(sql);
  for (Token token = lexer.next(); token.kind != TokenKind::end; token = lexer.next()) {
    const bool in_quotes = token.kind == TokenKind::string || token.kind == TokenKind::quoted_name;
    const std::string_view inside = in_quotes ? token.text.substr(1, token.text.size() - 2) : "";
    const auto is_named = [&](std::string_view name) { return token.is(name) || inside == name; };
    if (is_clock_word(inside) || std::ranges::any_of(kFunctions, is_named) ||
        std::ranges::any_of(kKeywords, is_named, [](const auto& pair) { return pair.first; })) {
      return true;
    }
  }
  return false;
}

bool is_clock_word(std::string_view literal) {
  return (literal.size() == 3 && lowercase(literal) == "now") || days_of(literal);
}

std::optional<Piece> pin_clock(std::string_view text, const Context& context,
                               const Instants& instants, bool fills_copy) {
  const Request request(text, context);
  return rewrite_query({request, instants, fills_copy});
}

std::optional<Piece> spell_id_defaults(std::string_view text, const Context& context) {
  const Request request(text, context);
  return rewrite_query({.request = request, .spells_ids = true});
}

}  // namespace shoal::planner
