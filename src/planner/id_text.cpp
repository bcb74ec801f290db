#include "planner/id_text.h"

#include <fmt/core.h>

#include <algorithm>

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
  const bool is_key = &column == &table.columns[table.key[0]];
  if (relation == 0 || (is_key && table.key_type.family != types::KeyFamily::integer))
    return std::nullopt;
  catalog::IdSource source{relation, std::move(identity_column)};
  for (const catalog::GlobalIndex& index : table.global_indexes) {
    if (index.kind == catalog::GlobalIndex::Kind::id && &table.columns[*index.column] == &column)
      source.index = index.id;
  }
  return source;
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

bool mentions_sequences(std::string_view sql) {
  sql::Lexer lexer(sql);
  for (sql::Token token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    if (token.is("nextval") || token.is("currval") || token.is("lastval") || token.is("setval"))
      return true;
  }
  return false;
}

std::uint64_t hash_id(std::int64_t id) {
  std::string bytes;
  append_big(bytes, id);
  return types::hash_key({bytes, true, oid::kInt8}, {.base_type = oid::kInt8}, types::KeyUse::store,
                         {})
      .value();
}

std::string declare_fresh(const catalog::IdSource& source, std::string_view id) {
  return fmt::format("pg_catalog.set_config('shoal.fresh_{}', {}, true)", source.index, id);
}

std::optional<Piece> redirect_calls(std::string_view sql, const std::vector<Redirection>& list) {
  sql::Splice splice(sql);
  std::size_t copied = 0;
  sql::Lexer lexer(sql);
  sql::Token schema, dot, name;
  for (sql::Token token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    const auto found = std::ranges::find_if(list, [&](const Redirection& redirection) {
      return name.is(redirection.builtin) ||
             name.text == "\"" + std::string(redirection.builtin) + "\"";
    });
    if (token.is('(') && found != list.end() && (!dot.is('.') || schema.is("pg_catalog"))) {
      splice.copy({copied, dot.is('.') ? schema.begin : name.begin});
      splice.add(found->function).add("(").add(found->first_arguments);
      copied = token.end();
    }
    schema = std::exchange(dot, std::exchange(name, token));
  }
  if (copied == 0) return std::nullopt;
  splice.copy_from(copied);
  return Piece{.sql = splice.take_text(), .origins = splice.take_origins()};
}

}  // namespace shoal::planner
