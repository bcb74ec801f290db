// Column defaults that read the clock or draw ids, spelled out in the statements that use them.

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "planner/clock_rewriter.h"
#include "planner/copy_layout.h"
#include "planner/refusal.h"
#include "sql/write_outline.h"

namespace shoal::planner {
namespace {

using catalog::Column;
using catalog::Relation;
using sql::Expr;
using sql::ExprKind;
using sql::Token;
using sql::TokenKind;

constexpr Oid kTimestamptz = 1184;

// An INSERT gives these its columns' types only if they are in its own select list.
bool lacks_type(const sql::Target& output) {
  const ExprKind kind = output.value.kind;
  return kind == ExprKind::string || kind == ExprKind::null || kind == ExprKind::parameter;
}

bool ends_select_list(const Token& previous, const Token& token, sql::Lexer ahead) {
  if (token.kind == TokenKind::end || token.is(')') || token.is(';')) return true;
  if (previous.is('.') || previous.is("as")) return false;
  if (token.is("from")) return !previous.is("distinct");
  if (token.is("group")) return !previous.is("within");
  if (token.is("for")) return !previous.is("collation");
  if (token.is("on")) return ahead.next().is("conflict");
  return std::ranges::any_of(
      std::initializer_list<std::string_view>{"where", "having", "window", "order", "limit",
                                              "offset", "fetch", "returning"},
      [&](std::string_view keyword) { return token.is(keyword); });
}

// The end of the select list that has an item at `item`. `lexer` is before its SELECT.
std::size_t end_of_select_list(sql::Lexer lexer, std::size_t item) {
  std::vector<std::optional<sql::Lexer>> lists(1);  // By depth of parentheses.
  for (Token token = lexer.next(); token.begin < item; token = lexer.next()) {
    if (token.is('(')) lists.emplace_back();
    if (token.is(')')) lists.pop_back();
    if (token.is("select") && !lists.back()) lists.back() = lexer;
  }
  for (const auto& list : lists) lexer = list.value_or(lexer);
  std::size_t end = item;
  for (Token previous, token = lexer.next(); !ends_select_list(previous, token, lexer);
       previous = std::exchange(token, lexer.next())) {
    end = token.is('(') ? sql::read_list(lexer).end : token.end();
  }
  return end;
}

// Its `values` are the query.
InsertText locate_insert_select(const sql::Query& insert, const sql::Tokens& tokens) {
  const sql::WriteOutline outline = sql::outline_of_write(insert, tokens);
  InsertText text;
  if (!insert.columns.empty()) text.columns_end = tokens[outline.columns.end].begin;
  text.overriding.begin = tokens[outline.target.end].begin;
  text.values = tokens.span(outline.source);
  return text;
}

// Finds the next INSERT of a MERGE.
InsertText locate_merge_insert(sql::Lexer& lexer) {
  Token token = lexer.next();
  for (Token previous; token.kind != TokenKind::end && !(previous.is("then") && token.is("insert"));
       previous = std::exchange(token, lexer.next())) {
  }
  InsertText text;
  token = lexer.next();
  if (token.is('(')) {
    text.columns_end = sql::read_list(lexer).begin;
    token = lexer.next();
  }
  text.overriding.begin = token.begin;
  while (token.kind != TokenKind::end && !token.is("values") && !token.is("default")) {
    token = lexer.next();
  }
  text.values = {token.begin, lexer.next().end()};
  if (token.is("values")) text.values.end = sql::read_list(lexer, &text.items).end;
  return text;
}

bool is_volatile(const std::string& expression, const catalog::Catalog& catalog) {
  sql::Lexer lexer(expression);
  for (Token name, token = lexer.next(); token.kind != TokenKind::end;
       name = std::exchange(token, lexer.next())) {
    if (!token.is('(')) continue;
    const bool in_quotes = name.kind == TokenKind::quoted_name;
    const auto* function =
        catalog.find_function(in_quotes ? name.text.substr(1, name.text.size() - 2) : name.text);
    if (function != nullptr && function->volatility == 'v') return true;
  }
  return false;
}

Error cannot_pin_default(const Column& column, std::string hint) {
  return cannot_pin("the default of column " + quoted(column.name), std::move(hint));
}

}  // namespace

void ClockRewriter::pin_defaults(const sql::Query& write) {
  const Relation* table = names_.find(write.target->table).relation;
  if (table == nullptr) return;
  if (write.verb != sql::Verb::insert && needs_pinning(*table)) {
    throw cannot_pin("view " + quoted(table->name), "Write to the view's table instead.");
  }
  if (write.verb == sql::Verb::remove) return;
  const bool is_sharded = table->distribution == catalog::Distribution::sharded;
  numbered_ = job_.spells_ids && is_sharded ? table : nullptr;
  pin_assignments(*table, write.assignments);
  for (const sql::Branch& branch : write.branches) {
    if (branch.verb == sql::Verb::update) pin_assignments(*table, branch.assignments);
  }
  if (write.verb == sql::Verb::merge) pin_merge(*table, write);
  numbered_ = nullptr;  // An INSERT has been given its ids.
  if (write.verb == sql::Verb::insert) pin_insert(*table, write);
}

void ClockRewriter::pin_assignments(const Relation& table, const std::vector<sql::Target>& list) {
  for (const sql::Target& target : list) {
    if (target.value.kind != ExprKind::default_value) continue;
    if (const auto column = find_columns(table, {target.name})) {
      pin_default(*column->front(), target.value);
    }
  }
}

void ClockRewriter::pin_default(const Column& column, const Expr& value) {
  if (value.kind != ExprKind::default_value || !needs_pinning(column)) return;
  const Token keyword = lexer(static_cast<std::size_t>(value.location)).next();
  replace({keyword.begin, keyword.end()}, pinned_default(column));
}

// A statement that the server will reject is left for it to word the error.
void ClockRewriter::pin_insert(const Relation& table, const sql::Query& insert) {
  const auto has_clock = [](const Column& column) { return mentions_clock(column.default_sql); };
  if (std::ranges::none_of(table.columns, has_clock)) return;
  const sql::Query* source = insert.inputs.empty() ? nullptr : insert.inputs.data();
  const std::optional<std::size_t> width = source == nullptr ? 0 : width_of(*source);
  std::optional<Columns> given = find_columns(table, insert.columns);
  if (!given) return;
  if (insert.columns.empty() && !width) {
    const Columns perhaps_omitted = omitted(table, {});
    if (perhaps_omitted.empty()) return;
    throw cannot_pin_default(*perhaps_omitted.back(), "List the INSERT's columns.");
  }
  for (std::size_t i = 0; insert.columns.empty() && i < std::min(*width, table.columns.size());
       ++i) {
    given->push_back(&table.columns[i]);
  }
  if (width && *width != given->size()) return;
  const bool has_rows = source != nullptr && source->is_bare_values();
  const std::size_t items = has_rows ? source->rows[0].size() : 0;
  for (std::size_t row = 0; has_rows && row < source->rows.size(); ++row) {
    if (source->rows[row].size() != items) return;
    for (std::size_t i = 0; width && i < items; ++i)
      pin_default(*(*given)[i], source->rows[row][i]);
  }

  const Columns added = omitted(table, *given);
  if (added.empty()) return;
  if (source == nullptr || has_rows) {
    const InsertText text = locate_insert(insert, job_.request);
    return add_to_rows(text, items, add_columns(text, *given, added));
  }
  const InsertText text = locate_insert_select(insert, sql::Tokens(lexer(0)));
  add_to_query(text, *source, add_columns(text, *given, added));
}

void ClockRewriter::pin_merge(const Relation& table, const sql::Query& merge) {
  sql::Lexer tokens = lexer(static_cast<std::size_t>(merge.target->table.location));
  for (const sql::Branch& branch : merge.branches) {
    if (branch.verb != sql::Verb::insert) continue;
    const InsertText text = locate_merge_insert(tokens);
    const auto& values = branch.assignments;
    std::vector<std::string> names;
    for (std::size_t i = 0; i < std::min(values.size(), table.columns.size()); ++i) {
      names.push_back(text.columns_end ? values[i].name : own_text(table.columns[i].name));
    }
    const std::optional<Columns> given = find_columns(table, names);
    if (!given || given->size() != values.size()) continue;
    const Columns added = omitted(table, *given);
    const std::string more = added.empty() ? "" : add_columns(text, *given, added);
    bool overrides = numbered_ != nullptr && branch.overriding == sql::Overriding::none;
    for (std::size_t i = 0; i < values.size(); ++i) {
      pin_default(*(*given)[i], values[i].value);
      // The server must still reject a value of the statement's own.
      overrides &= (*given)[i]->identity != 'a' || values[i].value.kind == ExprKind::default_value;
    }
    if (overrides) add(text.overriding.begin, " OVERRIDING SYSTEM VALUE ");
    if (!added.empty()) add_to_rows(text, values.size(), more);
  }
}

void ClockRewriter::pin_copy(const sql::Copy& copy) {
  if (!copy.table) return walk(copy.query);
  if (copy.query.where) walk(*copy.query.where);
  std::string names;
  for (const Column* column : copy_defaults(copy)) {
    if (!job_.fills_copy || is_volatile(column->default_sql, names_.catalog())) {
      throw cannot_pin_default(*column, "Include the column in the data, or use INSERT.");
    }
    names += own_text(quote_name(column->name)) + ", ";
  }
  if (names.empty()) return;
  const Token open = find_opening(lexer(static_cast<std::size_t>(copy.table->location)));
  add(open.end(), std::move(names));
}

ClockRewriter::Columns ClockRewriter::copy_defaults(const sql::Copy& copy) {
  const Relation* table = copy.table ? names_.find(*copy.table).relation : nullptr;
  if (table == nullptr || !copy.is_from || copy.columns.empty()) return {};
  const std::optional<Columns> given = find_columns(*table, copy.columns);
  return given ? omitted(*table, *given) : Columns();
}

bool ClockRewriter::needs_pinning(const Column& column) {
  if (numbered_ != nullptr && column.uses_sequence) return true;
  const bool known = job_.pinned.contains(&column.default_sql);
  return (known || mentions_clock(column.default_sql)) && pinned(column.default_sql, true);
}

std::string ClockRewriter::pinned_default(const Column& column) {
  if (numbered_ != nullptr && column.identity != 0) {
    return own_text(fmt::format(
        "shoal.borrow_id(pg_catalog.pg_get_serial_sequence({}, {})::pg_catalog.regclass)",
        quote_literal(quote_name(numbered_->schema) + "." + quote_name(numbered_->name)),
        quote_literal(column.name)));
  }
  return "(" + own_text(pinned(column.default_sql, true).value_or(column.default_sql)) + ")";
}

std::optional<ClockRewriter::Columns> ClockRewriter::find_columns(
    const Relation& table, const std::vector<std::string>& names) const {
  Columns columns;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(table.columns, names_.spelling(name), &Column::name);
    if (found == table.columns.end()) return std::nullopt;
    columns.push_back(&*found);
  }
  return columns;
}

ClockRewriter::Columns ClockRewriter::omitted(const Relation& table, const Columns& given) {
  Columns columns;
  for (const Column& column : table.columns) {
    if (std::ranges::count(given, &column) > 0 || !needs_pinning(column)) continue;
    if (table.kind != catalog::RelationKind::view && numbered_ == nullptr && !has_rights(table)) {
      throw cannot_pin_default(column, "Grant the role INSERT on that column.");
    }
    columns.push_back(&column);
  }
  return columns;
}

std::string ClockRewriter::add_columns(const InsertText& text, const Columns& given,
                                       const Columns& added) {
  std::string names;
  std::string values;
  for (const Column* column : text.columns_end ? Columns() : given) {
    names += ", " + own_text(quote_name(column->name));
  }
  for (const Column* column : added) {
    names += ", " + own_text(quote_name(column->name));
    values += ", " + pinned_default(*column);
    // ORDER BY now must not come to mean this.
    if (text.items.empty() && !lexer(text.values.begin).next().is("default")) {
      values += " AS shoal_default";
    }
  }
  if (text.columns_end) {
    add(*text.columns_end, names);
  } else {
    add(text.overriding.begin, "(" + names.substr(2) + ") ");
  }
  return values;
}

void ClockRewriter::add_to_rows(const InsertText& text, std::size_t width,
                                const std::string& values) {
  if (width == 0) return replace(text.values, "VALUES (" + values.substr(2) + ")");
  for (std::size_t last = width - 1; last < text.items.size(); last += width) {
    add(text.items[last].end, values);
  }
}

void ClockRewriter::add_to_query(const InsertText& text, const sql::Query& source,
                                 const std::string& values) {
  const auto untyped = std::ranges::find_if(source.outputs, lacks_type);
  // DISTINCT makes them text in any case, and must not compare the defaults.
  const bool compares_rows = source.distinct && source.distinct_on.empty();
  if (untyped != source.outputs.end() && !compares_rows) {
    const auto item = static_cast<std::size_t>(untyped->value.location);
    return add(end_of_select_list(lexer(text.values.begin), item), values + " ");
  }
  add(text.values.begin, " SELECT *" + values + " FROM (");
  add(text.values.end, ") shoal_source ");
}

// Nothing where only a server can tell what a star stands for.
std::optional<std::size_t> ClockRewriter::width_of(const sql::Query& query) {
  const sql::DepthGuard guard(job_.depth);
  if (query.verb == sql::Verb::set_operation) return width_of(query.inputs[0]);
  if (query.verb == sql::Verb::values) {
    return sql::has_star(query.rows[0]) ? std::nullopt : std::optional(query.rows[0].size());
  }
  const std::size_t outer_ctes = ctes_.size();
  for (const sql::Cte& cte : query.with) ctes_.push_back(&cte);
  std::size_t width = 0;
  bool known = true;
  for (const sql::Target& output : query.outputs) {
    const std::size_t before = width;
    width += output.value.kind == ExprKind::star ? 0 : 1;
    if (width > before) continue;
    for (const sql::From& from : query.from) {
      const auto part = width_of(from, output.value.qualifier);
      known &= part.has_value();
      width += part.value_or(0);
    }
    known &= width > before && output.value.args.empty() && !query.writes();
  }
  ctes_.resize(outer_ctes);
  return known ? std::optional(width) : std::nullopt;
}

std::optional<std::size_t> ClockRewriter::width_of(const sql::From& from,
                                                   std::string_view qualifier) {
  if (from.kind == sql::From::Kind::join &&
      (from.alias.empty() || from.alias == qualifier || qualifier.empty())) {
    if (!from.alias.empty()) qualifier = "";
    const auto left = width_of(from.sides[0], qualifier);
    const auto right = width_of(from.sides[1], qualifier);
    if (!left || !right || (from.natural && qualifier.empty())) return std::nullopt;
    return *left + *right - (qualifier.empty() ? from.using_columns.size() : 0);
  }
  if (!qualifier.empty() && qualifier != (from.alias.empty() ? from.table.name : from.alias)) {
    return 0;
  }
  if (from.query) return width_of(*from.query);
  if (from.kind != sql::From::Kind::table) return std::nullopt;
  if (const sql::Cte* cte = find_cte(from.table)) {
    // Its query does not see itself, nor those that follow it.
    const auto visible = std::exchange(ctes_, {ctes_.begin(), std::ranges::find(ctes_, cte)});
    const auto width = cte->adds_columns ? std::nullopt : width_of(*cte->query);
    ctes_ = visible;
    return width;
  }
  const Relation* relation = names_.find(from.table).relation;
  if (relation == nullptr || relation->columns.empty()) return std::nullopt;
  return relation->columns.size();
}

std::optional<CopyDefaults> find_copy_defaults(std::string_view text, const Context& context,
                                               const Instants& instants) {
  const Request request(text, context);
  const auto statement = sql::parse(text, request.names.dialect());
  const auto* copy = statement ? std::get_if<sql::Copy>(&statement->body) : nullptr;
  if (copy == nullptr) return std::nullopt;
  ClockRewriter::Job job{request, instants};
  const auto columns = ClockRewriter(job).copy_defaults(*copy);
  if (columns.empty()) return std::nullopt;
  CopyDefaults result{framing_of(*copy, request.names)};
  for (const Column* column : columns) {
    std::string value = fmt::format("CAST({} AS {})", column->default_sql, column->type_sql);
    // Under some DateStyles its text has a zone's abbreviation, which may read back as another.
    if (column->type == kTimestamptz && result.layout.format != copy::Format::binary) {
      value = fmt::format("pg_catalog.btrim(pg_catalog.to_json({})::pg_catalog.text, '\"')", value);
    }
    result.query += (result.query.empty() ? "SELECT " : ", ") + request.names.client_text(value);
    result.columns.push_back(request.names.client_text(column->name));
  }
  return result;
}

}  // namespace shoal::planner
