#include "advisor/workload.h"

#include <algorithm>

#include "advisor/ranking.h"
#include "sql/lexer.h"
#include "sql/without_values.h"

namespace shoal::advisor {
namespace {

constexpr std::size_t kMostKeptBytes = 64 << 20;
constexpr std::size_t kLongestShape = 8000;

bool takes_only_literal(const sql::Token& word) {
  return std::ranges::any_of(
      std::array{"interval", "date", "time", "timestamp", "timestamptz", "zone", "uuid", "jsonb"},
      [&](std::string_view type) { return word.is(type); });
}

// These use no table, and newer servers record them in forms that do not parse.
bool concerns_only_session(const sql::Token& first) {
  return std::ranges::any_of(std::array{"set", "begin", "commit", "rollback", "savepoint",
                                        "release", "deallocate", "fetch"},
                             [&](std::string_view word) { return first.is(word); });
}

// pg_stat_statements puts parameters where the grammar allows none, and from PostgreSQL 18 a
// comment for the rest of a list. Scripts of psql and pgbench have :variables.
std::string mend(std::string_view text) {
  std::string mended;
  std::size_t copied = 0;
  const auto replace = [&](std::size_t begin, std::size_t end, std::string_view by) {
    mended.append(text.substr(copied, begin - copied)).append(by);
    copied = end;
  };
  sql::Lexer lexer(text);
  sql::Token earlier, last;
  int open_brackets = 0;  // In these, a colon may make a slice.
  for (auto token = lexer.next_or_comment(); token.kind != sql::TokenKind::end;
       token = lexer.next_or_comment()) {
    const bool is_parameter = token.kind == sql::TokenKind::parameter;
    if (token.text == "/*, ... */") {
      replace(token.begin, token.end(), ", $1");
    } else if (is_parameter && (takes_only_literal(last) || earlier.is("extract"))) {
      replace(token.begin, token.end(), "'1'");
    } else if (token.kind == sql::TokenKind::word && last.is(':') && last.end() == token.begin &&
               !earlier.is(':') && (open_brackets == 0 || earlier.is('[') || earlier.is(','))) {
      replace(last.begin, token.end(), "$1");
    }
    open_brackets += int{token.is('[')} - int{token.is(']')};
    earlier = std::exchange(last, token);
  }
  return mended.append(text.substr(copied));
}

}  // namespace

void Workload::add(std::string_view text, double calls) {
  sql::Lexer lexer(text);
  for (sql::Token first = lexer.next(); first.kind != sql::TokenKind::end; first = lexer.next()) {
    sql::Token end = first;
    while (end.kind != sql::TokenKind::end && !end.is(';')) end = lexer.next();
    if (first.is(';') || concerns_only_session(first)) continue;
    const std::size_t size = end.is(';') ? end.begin - first.begin : std::string_view::npos;
    add_statement(text.substr(first.begin, size), calls);
  }
}

void Workload::add_statement(std::string_view text, double calls) {
  // Neither advice nor monitoring is the application's work.
  for (const std::string_view mark : {kOwnMark, std::string_view("pg_stat_statements")}) {
    if (text.find(mark) != std::string_view::npos) return;
  }
  std::string sql = mend(text);
  const std::string shown = sql::without_values(sql, true, kLongestShape);
  if (const auto known = shapes_.find(shown); known != shapes_.end()) {
    known->second.calls += calls;
  } else if (const std::size_t size = sql.size() + 2 * shown.size();
             bytes_ + size > kMostKeptBytes) {
    lost_calls_ += calls;
  } else {
    bytes_ += size;
    shapes_[shown] = {std::move(sql), shown, calls};
  }
}

std::vector<Shape> Workload::shapes() const {
  std::vector<Shape> listed;
  listed.reserve(shapes_.size());
  for (const auto& [shown, shape] : shapes_) listed.push_back(shape);
  sort_by_rank(listed, [](const Shape& shape) { return -shape.calls; });
  return listed;
}

}  // namespace shoal::advisor
