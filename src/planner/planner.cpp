#include "planner/planner.h"

#include "planner/clock.h"
#include "planner/definition.h"
#include "planner/dump.h"
#include "planner/introspection.h"
#include "planner/statements.h"

namespace shoal::planner {
namespace {

// Only the home shard has those.
bool names_large_object(const Request& request) {
  sql::Lexer lexer = request.lexer();
  sql::Token before, previous;
  for (sql::Token token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    if ((before.is("alter") || before.is("on")) && previous.is("large") && token.is("object"))
      return true;
    before = std::exchange(previous, token);
  }
  return false;
}

struct Dispatch {
  const Request& request;

  Plan operator()(const sql::Query& query) const { return plan_query(query, request); }
  Plan operator()(const sql::Copy& copy) const { return plan_copy(copy, request); }
  Plan operator()(const sql::CreateAs& create) const { return plan_create_as(create, request); }
  Plan operator()(const sql::Definition& ddl) const {
    return names_large_object(request) ? on_home() : plan_definition(ddl, request);
  }
  Plan operator()(const sql::Do& block) const { return plan_do(block, request); }
  Plan operator()(const sql::CallProcedure& call) const { return plan_call(call, request); }
  Plan operator()(const sql::Declare& declare) const { return plan_declare(declare, request); }
  Plan operator()(const sql::SetVariable& set) const { return plan_set(set, request); }
  Plan operator()(const sql::Transaction& control) const { return plan_transaction(control); }
  Plan operator()(const sql::Command& command) const { return plan_command(command, request); }
};

Plan plan_parsed(const sql::Statement& statement, const Request& request) {
  if (statement.explain != sql::Statement::Explain::no) return plan_explain(statement, request);
  if (auto skipped = plan_stand_in(request)) return std::move(*skipped);
  return std::visit(Dispatch{request}, statement.body);
}

}  // namespace

sql::Token find_opening(sql::Lexer lexer) {
  sql::Token token = lexer.next();
  while (token.kind != sql::TokenKind::end && !token.is('(')) token = lexer.next();
  return token;
}

std::size_t Request::end() const {
  std::size_t end = 0;
  sql::Lexer tokens = lexer();
  for (sql::Token token = tokens.next(); token.kind != sql::TokenKind::end; token = tokens.next()) {
    if (!token.is(';')) end = token.end();
  }
  return end;
}

std::vector<std::string_view> split_statements(std::string_view text, const Context& context) {
  const sql::Dialect dialect{context.client_encoding, context.standard_conforming_strings};
  std::vector<std::string_view> statements;
  for (const sql::Span span : sql::find_statements(text, dialect)) {
    statements.push_back(text.substr(span.begin, span.end - span.begin));
  }
  return statements;
}

Plan plan_statement(std::string_view text, const Context& context) {
  const Request request(text, context);
  const std::optional<sql::Statement> statement = sql::parse(text, request.names.dialect());
  Plan plan = statement ? plan_parsed(*statement, request) : Plan{.takes_snapshot = false};
  if (statement) plan.clock = find_clock_use(*statement, request);
  const bool may_run_at_home = plan.effects.needs_home || is_any<Insert>(plan);
  plan.may_introspect = statement && may_run_at_home && introspects(*statement, request);
  plan.shareable &= !plan.may_introspect;
  plan.keep_alive = context.catalog;
  return plan;
}

}  // namespace shoal::planner
