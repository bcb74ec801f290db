#include <algorithm>

#include "planner/statements.h"

namespace shoal::planner {
namespace {

using sql::Token;

bool follows_name(const Token& token) {
  constexpr std::string_view kWords[] = {"binary", "asensitive", "insensitive",
                                         "no",     "scroll",     "cursor"};
  return token.kind == sql::TokenKind::end ||
         std::ranges::any_of(kWords, [&](std::string_view word) { return token.is(word); });
}

// The parser has accepted the text.
void read_options(const Request& request, DeclareCursor& to) {
  sql::Lexer lexer = request.lexer();
  while (lexer.next().is(';')) {
  }
  lexer.next();
  Token token = lexer.next();
  while (!follows_name(token)) token = lexer.next();
  to.options_offset = token.begin;
  for (; !token.is("for") && token.kind != sql::TokenKind::end; token = lexer.next()) {
    to.binary |= token.is("binary");
    to.no_scroll |= token.is("no");
    to.scroll |= token.is("scroll") && !to.no_scroll;
  }
  to.query = {token.end(), request.end()};
}

}  // namespace

Plan plan_declare(const sql::Declare& declare, const Request& request) {
  Analysis analysis = analyze(declare.query, request.text, request.names);
  Plan plan = plan_of(analysis.footprint, request);
  DeclareCursor action{reach_of(analysis, request), declare.name, declare.hold};
  read_options(request, action);
  plan.action = std::move(action);
  plan.effects.unshareable = true;
  plan.effects.holds_state |= declare.hold;
  return plan;
}

UseCursor plan_current_of(const std::string& cursor, const Request& request) {
  UseCursor use{cursor, UseCursor::Verb::current_of};
  sql::Lexer lexer = request.lexer();
  for (Token previous, token = lexer.next(); token.kind != sql::TokenKind::end;
       previous = std::exchange(token, lexer.next())) {
    if (!previous.is("current") || !token.is("of")) continue;
    const Token name = lexer.next();
    use.name_span = {name.begin, name.end()};
  }
  return use;
}

}  // namespace shoal::planner
