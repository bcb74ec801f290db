#include "sql/outline.h"

#include <algorithm>

namespace shoal::sql {
namespace {

using Words = std::initializer_list<std::string_view>;

bool is_any_keyword(const Tokens& tokens, std::size_t at, Words keywords) {
  return std::ranges::any_of(keywords, [&](auto word) { return tokens.is_keyword(at, word); });
}

// Some of these words also occur inside expressions.
bool ends_clause(const Tokens& tokens, std::size_t at) {
  const Token& token = tokens[at];
  const Token& next = tokens[at + 1];
  if (token.kind == TokenKind::end || token.is(')') || token.is(';')) return true;
  if (token.kind != TokenKind::word) return false;
  if (tokens.is_keyword(at, "from"))
    return !tokens[at - 1].is("distinct") && !tokens[at - 1].is("rows");
  if (tokens.is_keyword(at, "group")) return next.is("by");
  if (tokens.is_keyword(at, "for")) return !next.is('(');
  if (tokens.is_keyword(at, "with")) return next.is("data") || next.is("no");
  if (tokens.is_keyword(at, "on")) return next.is("conflict") && !tokens[at + 2].is('.');
  return is_any_keyword(tokens, at,
                        {"where", "having", "window", "order", "limit", "offset", "fetch", "union",
                         "intersect", "except", "into", "returning"});
}

Range clause_from(const Tokens& tokens, std::size_t begin) {
  std::size_t end = begin;
  while (!ends_clause(tokens, end)) end = tokens.after(end);
  return {begin, end};
}

SortItem sort_item(Range item, const Tokens& tokens) {
  SortItem result;
  std::size_t end = item.end;
  const bool places_nulls = item.size() > 2 && tokens.is_keyword(end - 2, "nulls") &&
                            (tokens[end - 1].is("first") || tokens[end - 1].is("last"));
  if (places_nulls) end -= 2;
  result.descending = tokens.is_keyword(end - 1, "desc");
  if (result.descending || tokens.is_keyword(end - 1, "asc")) --end;
  for (std::size_t at = item.begin; at < end; at = tokens.after(at)) {
    if (!tokens.is_keyword(at, "using")) continue;
    result.by_operator = true;
    end = at;
  }
  result.nulls_first = places_nulls ? tokens[item.end - 1].is("first") : result.descending;
  result.key = {item.begin, end};
  result.order = {end, item.end};
  return result;
}

// Reads only the clauses that the tree has: others belong to a set operation around it.
class OutlineReader {
 public:
  OutlineReader(const Query& select, const Tokens& tokens) : select_(select), tokens_(tokens) {}

  std::optional<Outline> read() {
    if (!read_head()) return std::nullopt;
    const std::size_t rows_begin = at_;
    result_.from = take("from");
    result_.where = take("where");
    result_.rows = {rows_begin, at_};
    Range groups = take("group", 2);
    if (is_any_keyword(tokens_, groups.begin, {"all", "distinct"}) && !groups.empty())
      ++groups.begin;
    result_.group_by = tokens_.split_list(groups);
    result_.having = take("having");
    take("window");
    result_.before_sort = {rows_begin, at_};
    if (!select_.order_by.empty()) {
      for (const Range item : tokens_.split_list(take("order", 2))) {
        result_.order_by.push_back(sort_item(item, tokens_));
      }
    }
    while (read_paging() || read_locking()) {
    }
    result_.whole.end = at_;
    return matches_tree() ? std::optional(std::move(result_)) : std::nullopt;
  }

 private:
  Range take(std::string_view keyword, std::size_t words = 1) {
    if (!tokens_.is_keyword(at_, keyword)) return {at_, at_};
    const Range clause = clause_from(tokens_, at_ + words);
    at_ = clause.end;
    return clause;
  }

  bool read_head() {
    if (select_.verb != Verb::select || select_.location < 0) return false;
    const std::size_t list = tokens_.at(static_cast<std::size_t>(select_.location));
    std::size_t first = list - 1;
    if (!select_.distinct_on.empty()) {
      result_.distinct_on = tokens_.split_list(tokens_.inside(tokens_.partner(first)));
      first = tokens_.partner(first) - 2;
    }
    if (!tokens_[first].is("select")) --first;
    result_.whole.begin = first;
    if (!select_.with.empty()) {
      if (tokens_[first - 1].is('(')) return false;
      result_.with = {tokens_.at(static_cast<std::size_t>(select_.with_location)), first};
      result_.whole.begin = result_.with.begin;
    }
    result_.select_list = clause_from(tokens_, list);
    at_ = result_.select_list.end;
    result_.outputs = tokens_.split_list(result_.select_list);
    if (result_.outputs.size() != select_.outputs.size()) return false;
    for (std::size_t i = 0; i < result_.outputs.size(); ++i) {
      std::size_t& end = result_.outputs[i].end;
      if (select_.outputs[i].name.empty()) continue;
      if (tokens_[end - 2].is("uescape")) return false;
      end -= tokens_.is_keyword(end - 2, "as") ? 2 : 1;
    }
    return true;
  }

  bool read_paging() {
    const std::size_t begin = at_;
    if (select_.limits.empty()) return false;
    const auto without_rows = [this](Range range) {
      const Token& last = tokens_[range.end - 1];
      return Range{range.begin, range.end - (last.is("row") || last.is("rows") ? 1 : 0)};
    };
    if (tokens_.is_keyword(at_, "limit")) {
      result_.count = take("limit");
    } else if (tokens_.is_keyword(at_, "offset")) {
      result_.offset = without_rows(take("offset"));
    } else if (tokens_.is_keyword(at_, "fetch")) {
      const Range rest = take("fetch", 2);
      result_.with_ties = tokens_[rest.end - 1].is("ties");
      result_.count = without_rows({rest.begin, rest.end - (result_.with_ties ? 2 : 1)});
    } else {
      return false;
    }
    result_.paging.push_back({begin, at_});
    return true;
  }

  bool read_locking() {
    if (!select_.locks_rows() || !tokens_.is_keyword(at_, "for")) return false;
    if (result_.locking.empty()) result_.locking.begin = at_;
    result_.locking.end = take("for").end;
    return true;
  }

  bool matches_tree() const {
    return result_.from.empty() == select_.from.empty() &&
           result_.where.empty() != select_.where.has_value() &&
           result_.group_by.size() == select_.group_by.size() &&
           result_.having.empty() != select_.having.has_value() &&
           result_.order_by.size() == select_.order_by.size() &&
           result_.paging.size() == select_.limits.size() &&
           result_.locking.empty() != select_.locks_rows();
  }

  const Query& select_;
  const Tokens& tokens_;
  Outline result_;
  std::size_t at_ = 0;
};

// Of a token that lies in the expression, outside its subqueries; -1 if the tree has none.
int any_location(const Expr& expr) {
  int location = expr.location;
  for (std::size_t i = 0; location < 0 && i < expr.args.size(); ++i) {
    location = any_location(expr.args[i]);
  }
  return location;
}

int any_location(const Query& query) {
  if (query.location >= 0) return query.location;
  if (!query.inputs.empty()) return any_location(query.inputs[0]);
  if (!query.rows.empty()) return any_location(query.rows[0][0]);
  return query.from.empty() ? -1 : query.from[0].table.location;
}

bool ends_condition(const Tokens& tokens, std::size_t at) {
  const bool joins =
      is_any_keyword(tokens, at, {"join", "inner", "left", "right", "full", "cross", "natural"});
  return ends_clause(tokens, at) || tokens[at].is(',') || (joins && !tokens[at + 1].is('(')) ||
         is_any_keyword(tokens, at, {"join", "on", "using", "when"});
}

}  // namespace

std::optional<Outline> outline_of(const Query& select, const Tokens& tokens) {
  return OutlineReader(select, tokens).read();
}

Range range_of_table_name(const From& table, const Tokens& tokens) {
  std::size_t begin = tokens.at(static_cast<std::size_t>(table.table.location));
  std::size_t end = tokens.after_name(begin);
  if (begin > 1 && tokens[begin - 1].is('(') && tokens.is_keyword(begin - 2, "only")) {
    begin -= 2;
    ++end;
  } else if (begin > 0 && tokens.is_keyword(begin - 1, "only")) {
    --begin;
  }
  if (tokens[end].is('*')) ++end;
  return {begin, end};
}

Range range_of_table(const From& table, const Tokens& tokens) {
  auto [begin, end] = range_of_table_name(table, tokens);
  if (!table.alias.empty()) end += tokens.is_keyword(end, "as") ? 2 : 1;
  if (!table.column_aliases.empty()) end = tokens.after(end);
  if (!table.expressions.empty()) {
    end = tokens.after(tokens.after_name(end + 1));
    if (tokens[end].is("repeatable")) end = tokens.after(end + 1);
  }
  return {begin, end};
}

Range range_of_where(const From& table, const Tokens& tokens) {
  const std::size_t next = clause_from(tokens, range_of_table(table, tokens).end).end;
  return tokens.is_keyword(next, "where") ? clause_from(tokens, next + 1) : Range{next, next};
}

std::optional<Range> range_of_condition(const Expr& condition, const Tokens& tokens) {
  const int location = any_location(condition);
  if (location < 0) return std::nullopt;
  std::size_t begin = tokens.at(static_cast<std::size_t>(location));
  // FILTER (WHERE ...) cannot stand in a condition, and whole brackets are stepped over.
  while (begin > 0 && !is_any_keyword(tokens, begin - 1, {"on", "where"})) {
    begin = std::min(begin - 1, tokens.partner(begin - 1));
  }
  std::size_t end = begin;
  while (!ends_condition(tokens, end)) end = tokens.after(end);
  return Range{begin, end};
}

Range range_of_subquery(const Expr& link, const Tokens& tokens) {
  std::size_t open = tokens.at(static_cast<std::size_t>(link.location));
  if (tokens[open].is("operator")) open = tokens.after(open + 1);
  while (open < tokens.size() && !tokens[open].is('(')) ++open;
  return tokens.inside(open);
}

// Goes outwards from a token inside it, to the parentheses that its alias follows.
std::optional<Range> range_of_subquery(const From& subquery, const Tokens& tokens) {
  const int location = any_location(*subquery.query);
  for (std::size_t at = location < 0 ? 0 : tokens.at(static_cast<std::size_t>(location)); at > 0;) {
    at = std::min(at - 1, tokens.partner(at - 1));
    if (!tokens[at].is('(') ||
        tokens[tokens.partner(at)].begin < static_cast<std::size_t>(location))
      continue;
    const std::size_t next = tokens.after(at);
    const Token& alias = tokens[tokens.is_keyword(next, "as") ? next + 1 : next];
    if (alias.is(subquery.alias) || alias.kind == TokenKind::quoted_name) return tokens.inside(at);
  }
  return std::nullopt;
}

CteOutline outline_of_cte(const Cte& cte, const Tokens& tokens) {
  const std::size_t name = tokens.at(static_cast<std::size_t>(cte.location));
  const Range head{name, cte.column_aliases.empty() ? name + 1 : tokens.after(name + 1)};
  std::size_t open = head.end;
  while (open < tokens.size() && !tokens[open].is('(')) ++open;
  std::size_t end = tokens.after(open);
  // SEARCH ends in SET and a name, and CYCLE in USING and a name.
  for (const auto& [first, last] : {std::pair("search", "set"), std::pair("cycle", "using")}) {
    if (!tokens[end].is(first)) continue;
    while (end < tokens.size() && !tokens[end].is(last)) ++end;
    end += 2;
  }
  return {{name, end}, head, tokens.inside(open)};
}

std::optional<CallOutline> outline_of_call(const Expr& call, const Tokens& tokens) {
  if (call.location < 0) return std::nullopt;
  const std::size_t begin = tokens.at(static_cast<std::size_t>(call.location));
  const std::size_t open = tokens.after_name(begin);
  if (!tokens[open].is('(') || !tokens[open - 1].is(call.text)) return std::nullopt;
  CallOutline result{{begin, tokens.after(open)}, tokens.inside(open)};
  if (is_any_keyword(tokens, open + 1, {"distinct", "all"})) ++result.arguments.begin;
  for (std::size_t at = result.arguments.begin; at < result.arguments.end; at = tokens.after(at)) {
    result.ordered |= tokens.is_keyword(at, "order");
  }
  std::size_t& end = result.whole.end;
  if (tokens[end].is("within") && tokens[end + 1].is("group")) {
    result.ordered = true;
    end = tokens.after(end + 2);
  }
  if (tokens[end].is("filter") && tokens[end + 1].is('(')) {
    result.filter = {end + 3, tokens.partner(end + 1)};
    end = tokens.after(end + 1);
  }
  return result;
}

}  // namespace shoal::sql
