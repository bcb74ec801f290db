#include "advisor/borrowed_sql.h"

#include <fmt/format.h>

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <set>
#include <vector>

#include "base/error.h"
#include "metastore/scripts.h"
#include "sql/lexer.h"

namespace shoal::advisor {
namespace {

constexpr std::string_view kStandIns =
#include "advisor/sql/stand_ins.sql.inc"
    ;

[[noreturn]] void cannot_borrow(std::string_view what) {
  throw Error("XX000", fmt::format("the advisor cannot spell out {}", what.substr(0, 60)));
}

// From `head` to the end of its script. Empty if no script has it.
std::string_view find_definition(const std::string& head, std::string_view stand_ins = "") {
  std::vector scripts{stand_ins, kStandIns};
  for (const char* script : metastore::schema_scripts()) scripts.emplace_back(script);
  for (const std::string_view script : scripts) {
    if (const auto at = script.find(head); at != std::string_view::npos) return script.substr(at);
  }
  return "";
}

// What follows the first `word`, outside strings and comments.
std::string_view after(std::string_view text, std::string_view word) {
  sql::Lexer lexer(text);
  for (sql::Token token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    if (token.text == word) return text.substr(token.end());
  }
  cannot_borrow(text);
}

std::string_view before(std::string_view text, std::string_view word) {
  return text.substr(0, text.size() - after(text, word).size() - word.size());
}

// The items in the first parentheses. `text` becomes what follows them.
std::vector<std::string_view> take_list(std::string_view& text) {
  text = after(text, "(");
  sql::Lexer lexer(text);
  std::vector<sql::Span> spans;
  const sql::Span closing = sql::read_list(lexer, &spans);
  std::vector<std::string_view> items;
  for (const sql::Span span : spans) {
    if (span.end > span.begin) items.push_back(text.substr(span.begin, span.end - span.begin));
  }
  text.remove_prefix(closing.end);
  return items;
}

std::string_view body_of(std::string_view function) {
  sql::Lexer lexer(function);
  for (sql::Token token = lexer.next(); !token.is(';'); token = lexer.next()) {
    if (token.is("return") || token.is("atomic")) return before(function.substr(token.end()), ";");
    if (token.text.starts_with("$$\nBEGIN\n  RETURN ")) return body_of(token.text.substr(2));
    if (token.kind == sql::TokenKind::end) break;
  }
  cannot_borrow(function);
}

class Speller {
 public:
  explicit Speller(std::string_view stand_ins) : stand_ins_(stand_ins) {}

  std::string run(std::string_view query) {
    std::string text = expand(query);
    if (!views_.empty()) {
      text = fmt::format("WITH {} SELECT * FROM ({}\n) AS query", fmt::join(views_, ",\n"), text);
    }
    return boost::replace_all_copy(text, "'shoal'::regnamespace",
                                   "coalesce(to_regnamespace('shoal')::oid, 0)");
  }

 private:
  std::string expand(std::string_view text) {
    sql::Lexer lexer(text);
    for (sql::Token token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
      if (!token.is("shoal") || !lexer.next().is('.')) continue;
      const sql::Token name = lexer.next();
      std::string_view rest = text.substr(name.end());
      const std::string own = rest.starts_with('(') ? call(name.text, rest) : view(name.text);
      return fmt::format("{}{}{}", text.substr(0, token.begin), own, expand(rest));
    }
    return std::string(text);
  }

  std::string view(std::string_view name) {
    if (known_.emplace(name).second) {
      const auto text = find_definition(fmt::format("CREATE VIEW shoal.{} ", name), stand_ins_);
      if (text.empty()) cannot_borrow(name);
      const std::string query = expand(before(after(text, "AS"), ";"));
      views_.push_back(
          fmt::format("{} AS NOT MATERIALIZED ({})", before(after(text, "."), "AS"), query));
    }
    return std::string(name);
  }

  std::string call(std::string_view name, std::string_view& rest) {
    auto text = find_definition(fmt::format("CREATE FUNCTION shoal.{}(", name), stand_ins_);
    if (text.empty()) cannot_borrow(name);
    const auto parameters = take_list(text);
    std::vector<std::string> bound;
    for (const std::string_view argument : take_list(rest)) {
      sql::Lexer parameter(parameters.at(bound.size()));
      const std::string_view own_name = parameter.next().text;
      bound.push_back(
          fmt::format("({})::{} AS {}", expand(argument), parameter.next().text, own_name));
    }
    const std::string from = fmt::format("FROM (SELECT {}) AS arguments", fmt::join(bound, ", "));
    const std::string body = expand(body_of(text));
    if (!sql::Lexer(after(text, "RETURNS")).next().is("table")) {
      return bound.empty() ? fmt::format("({})", body) : fmt::format("(SELECT {} {})", body, from);
    }
    std::vector<std::string_view> columns;
    for (const auto column : take_list(text)) columns.push_back(sql::Lexer(column).next().text);
    return fmt::format("LATERAL (SELECT found.* {}, LATERAL ({}) AS found ({})) AS {}", from, body,
                       fmt::join(columns, ", "), name);
  }

  std::string_view stand_ins_;
  std::set<std::string> known_;
  std::vector<std::string> views_;  // Each after those that it reads.
};

}  // namespace

std::string spell_out(std::string_view query, std::string_view stand_ins) {
  return Speller(stand_ins).run(query);
}

std::string_view expression_of(std::string_view signature) {
  return body_of(find_definition(fmt::format("CREATE FUNCTION shoal.{}", signature)));
}

std::string catalog_query(std::span<const std::string_view> lists) {
  std::string_view text = find_definition("CREATE FUNCTION shoal.catalog(");
  text = after(text.substr(text.find("$$") + 2), "WITH");
  const std::string_view with = text.substr(0, text.find("SELECT shoal.pack("));
  text = after(text.substr(with.size()), "json_build_object");
  const auto items = take_list(text);
  std::vector<std::string> chosen;
  for (const std::string_view list : lists) {
    const auto name = std::ranges::find(items, fmt::format("'{}'", list));
    if (name == items.end()) cannot_borrow(list);
    chosen.push_back(fmt::format("{}, {}", name[0], name[1]));
  }
  std::string query =
      fmt::format("WITH {} SELECT json_build_object({})", with, fmt::join(chosen, ",\n"));
  // A subquery cannot stand for a function that returns a record.
  boost::replace_all(query, "(shoal.base_type(attrelid, attnum)).type",
                     "shoal.without_domains(atttypid)");
  return spell_out(query);
}

}  // namespace shoal::advisor
