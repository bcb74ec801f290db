#include "planner/id_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>

#include "base/bytes.h"
#include "base/oids.h"
#include "base/text.h"
#include "sql/lexer.h"

namespace shoal::planner {
namespace {

std::string without_quotes(std::string_view text) {
  std::string result;
  for (std::size_t i = 1; i + 1 < text.size(); i += text[i] == text[0] ? 2 : 1) result += text[i];
  return result;
}

// Reads a name as regclass does. 0 unless it is certainly a sequence that others can use too.
Oid find_sequence(std::string_view text, const Names& names) {
  sql::Lexer lexer(text);
  sql::Name name;
  for (sql::Token after{.kind = sql::TokenKind::symbol}; after.kind != sql::TokenKind::end;) {
    const sql::Token part = lexer.next_or_comment();
    const bool is_word = part.kind == sql::TokenKind::word;
    after = lexer.next_or_comment();
    if (!name.schema.empty() || (!is_word && !part.text.starts_with('"')) ||
        (after.kind != sql::TokenKind::end && !after.is('.'))) {
      return 0;
    }
    name.schema =
        std::exchange(name.name, is_word ? lowercase(part.text) : without_quotes(part.text));
  }
  const catalog::Relation* found = names.find(name).relation;
  return found != nullptr && found->kind == catalog::RelationKind::sequence ? found->oid : 0;
}

std::optional<catalog::IdSource> source_for(const catalog::Relation& table,
                                            const catalog::Column& column, Oid relation,
                                            std::string identity_column = {}) {
  const std::optional<std::size_t> place = table.key_place(column.name);
  const bool can_locate = !place || ((table.key.size() == 1 || !table.salts.empty()) &&
                                     table.key_types[*place].family == types::KeyFamily::integer);
  if (relation == 0 || !can_locate) return std::nullopt;
  catalog::IdSource source{relation, std::move(identity_column)};
  for (const catalog::GlobalIndex& index : table.global_indexes) {
    if (index.kind == catalog::GlobalIndex::Kind::id && &table.columns[*index.column] == &column)
      source.index = index.id;
  }
  return source;
}

struct BuiltinCall {
  std::string_view name;
  sql::Span head;  // Up to and including the parenthesis.
  sql::Span whole;
};

std::vector<BuiltinCall> find_calls(std::string_view sql,
                                    const std::vector<std::string_view>& names) {
  std::vector<BuiltinCall> calls;
  sql::Lexer lexer(sql);
  sql::Token schema, dot, name;
  for (sql::Token token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    const auto found = std::ranges::find_if(names, [&](std::string_view builtin) {
      return name.is(builtin) || name.text == "\"" + std::string(builtin) + "\"";
    });
    if (token.is('(') && found != names.end() && (!dot.is('.') || schema.is("pg_catalog"))) {
      const std::size_t begin = dot.is('.') ? schema.begin : name.begin;
      sql::Lexer arguments = lexer;
      calls.push_back({*found, {begin, token.end()}, {begin, sql::read_list(arguments).end}});
    }
    schema = std::exchange(dot, std::exchange(name, token));
  }
  return calls;
}

std::string_view text_of(const BuiltinCall& call, std::string_view sql) {
  return sql.substr(call.whole.begin, call.whole.end - call.whole.begin);
}

// Strings, their casts, and pg_get_serial_sequence of those.
bool is_constant_name(std::string_view sql) {
  sql::Lexer lexer(sql);
  for (sql::Token before, token = lexer.next(); token.kind != sql::TokenKind::end;
       before = std::exchange(token, lexer.next())) {
    const bool is_type = before.text.ends_with(':') && (token.is("regclass") || token.is("text"));
    if (token.kind != sql::TokenKind::string && !is_type && !token.is("pg_catalog") &&
        !token.is("pg_get_serial_sequence") &&
        token.text.find_first_not_of("(),.:") != std::string_view::npos) {
      return false;
    }
  }
  return true;
}

std::optional<Piece> finish_piece(sql::Splice& splice, std::size_t copied) {
  if (copied == 0) return std::nullopt;
  splice.copy_from(copied);
  return Piece{.sql = splice.take_text(), .origins = splice.take_origins()};
}

}  // namespace

std::optional<catalog::IdSource> id_source(const catalog::Relation& table,
                                           const catalog::Column& column, const Names& names) {
  if (column.identity != 0)
    return source_for(table, column, table.oid, names.client_text(column.name));
  sql::Lexer lexer(column.default_sql);
  if (!lexer.next().is("nextval") || !lexer.next().is('(')) return std::nullopt;
  const sql::Token name = lexer.next();
  if (name.kind != sql::TokenKind::string || column.default_sql.substr(name.end()) != "::regclass)")
    return std::nullopt;
  return source_for(table, column,
                    find_sequence(without_quotes(name.text), names.for_catalog_text()));
}

std::optional<catalog::IdSource> id_source(const catalog::Relation& table,
                                           const catalog::Column& column, const sql::Expr& value,
                                           const Names& names) {
  const catalog::Function* function = names.catalog().find_function("nextval");
  if (value.kind != sql::ExprKind::call || value.text != "nextval" || !value.may_be_builtin() ||
      value.args.size() != 1 || function == nullptr || !function->builtin ||
      (value.call && (value.call->aggregate_syntax || value.call->over))) {
    return std::nullopt;
  }
  const sql::Expr* name = value.args.data();
  if (name->kind == sql::ExprKind::cast && name->text == "regclass") name = name->args.data();
  if (name->kind != sql::ExprKind::string || !types::is_plain_ascii(name->text))
    return std::nullopt;
  return source_for(table, column, find_sequence(name->text, names));
}

std::optional<catalog::IdSource> part_source(const catalog::Relation& table,
                                             const catalog::Column& column) {
  constexpr std::string_view kBefore = "floor((random() * (";
  constexpr std::string_view kAfter = ")::double precision))";
  const std::string_view sql = column.default_sql;
  if (table.salts.empty() || table.key_place(column.name) != 1U ||
      table.key_types[1].family != types::KeyFamily::integer || !sql.starts_with(kBefore)) {
    return std::nullopt;
  }
  catalog::IdSource source;
  const char* end = std::from_chars(sql.data() + kBefore.size(), sql.end(), source.parts).ptr;
  if (source.parts < 1 || std::string_view(end, sql.end()) != kAfter) return std::nullopt;
  return source;
}

bool mentions_sequences(std::string_view sql) {
  sql::Lexer lexer(sql);
  for (sql::Token token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    if (token.is("nextval") || token.is("currval") || token.is("lastval") || token.is("setval"))
      return true;
  }
  return false;
}

placement::Locator locate_id(std::int64_t id, const placement::Keyspace& keyspace) {
  std::string bytes;
  append_big(bytes, id);
  const Value value{bytes, true, oid::kInt8};
  const types::KeyType type = types::key_type_of(oid::kInt8);
  if (keyspace.is_range())
    return types::locate_key(value, type, types::KeyUse::store, {}).value().low;
  return placement::locator_of_hash(types::hash_key(value, type, types::KeyUse::store, {}).value());
}

std::string declare_fresh(const catalog::IdSource& source, std::string_view id) {
  return fmt::format("pg_catalog.set_config('shoal.fresh_{}', {}, true)", source.index, id);
}

std::optional<Piece> redirect_calls(std::string_view sql, const std::vector<Redirection>& list) {
  std::vector<std::string_view> names(list.size());
  std::ranges::transform(list, names.begin(), &Redirection::builtin);
  sql::Splice splice(sql);
  std::size_t copied = 0;
  for (const BuiltinCall& call : find_calls(sql, names)) {
    const Redirection& found = *std::ranges::find(list, call.name, &Redirection::builtin);
    splice.copy({copied, call.head.begin}).add(found.function).add("(").add(found.first_arguments);
    copied = call.head.end;
  }
  return finish_piece(splice, copied);
}

std::vector<std::string> find_id_readings(std::string_view sql) {
  std::vector<std::string> readings;
  for (const BuiltinCall& call : find_calls(sql, {"currval", "lastval"})) {
    if (!is_constant_name(sql.substr(call.head.end, call.whole.end - call.head.end))) return {};
    readings.emplace_back(text_of(call, sql));
  }
  return readings;
}

// A function of the same name gives a result's column the same name.
std::optional<Piece> fill_id_readings(std::string_view sql, const std::vector<std::string>& calls,
                                      const Row& values) {
  sql::Splice splice(sql);
  std::size_t copied = 0;
  for (const BuiltinCall& call : find_calls(sql, {"currval", "lastval"})) {
    const auto found = std::ranges::find(calls, text_of(call, sql));
    if (found == calls.end()) continue;
    const auto& value = values.at(static_cast<std::size_t>(found - calls.begin()));
    splice.copy({copied, call.whole.begin})
        .add(fmt::format("shoal.{}(known => {})", call.name, value.value_or("NULL")));
    copied = call.whole.end;
  }
  return finish_piece(splice, copied);
}

}  // namespace shoal::planner
