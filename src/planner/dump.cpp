#include "planner/dump.h"

#include <algorithm>

#include "base/text.h"
#include "planner/definition.h"

namespace shoal::planner {
namespace {

constexpr std::string_view kStandInStatements[] = {"create schema shoal ; ",
                                                   "alter schema shoal owner ",
                                                   "grant usage on schema shoal to public ; ",
                                                   "drop schema shoal ; ",
                                                   "create function shoal . snowflake ( ",
                                                   "alter function shoal . snowflake ( ",
                                                   "drop function shoal . snowflake ( ",
                                                   "create function shoal . uuidv7 ( ",
                                                   "alter function shoal . uuidv7 ( ",
                                                   "drop function shoal . uuidv7 ( "};

constexpr const char* kSkipStandIn =
    "DO 'BEGIN RAISE NOTICE ''schema shoal belongs to the cluster, skipping''; END'";

// Without quotes or IF EXISTS, and with a semicolon for the end.
std::string leading_words(const Request& request) {
  constexpr int kMostWords = 10;
  std::string words;
  sql::Lexer lexer = request.lexer();
  for (int count = 0; count < kMostWords; ++count) {
    const sql::Token token = lexer.next();
    if (token.is("if") || token.is("exists")) continue;
    if (token.kind == sql::TokenKind::quoted_name) {
      words += token.text.substr(1, token.text.size() - 2);
    } else {
      words += token.kind == sql::TokenKind::end ? ";" : lowercase(token.text);
    }
    words += ' ';
  }
  return words;
}

}  // namespace

bool is_dump_session(const Context& context) {
  return context.search_path.empty() || context.search_path == "\"\"";
}

std::optional<Plan> plan_stand_in(const Request& request) {
  if (!is_dump_session(request.names.context())) return std::nullopt;
  const std::string words = leading_words(request);
  const auto begins = [&words](std::string_view start) { return words.starts_with(start); };
  if (std::ranges::none_of(kStandInStatements, begins)) return std::nullopt;
  return broadcast({.home_sql = kSkipStandIn, .shard_sql = kSkipStandIn, .changes_catalog = false});
}

}  // namespace shoal::planner
