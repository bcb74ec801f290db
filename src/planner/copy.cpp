#include <algorithm>

#include "base/oids.h"
#include "base/text.h"
#include "planner/copy_ids.h"
#include "planner/copy_layout.h"
#include "planner/id_text.h"
#include "planner/refusal.h"
#include "planner/statements.h"
#include "sql/tokens.h"

namespace shoal::planner {
namespace {

using catalog::Distribution;
using sql::find_option;

std::optional<std::string> option_value(const sql::Copy& copy, std::string_view name) {
  const sql::Option* option = find_option(copy.options, name);
  return option == nullptr ? std::nullopt : option->value;
}

copy::Format format_of(const sql::Copy& copy) {
  const std::optional<std::string> format = option_value(copy, "format");
  if (format == "csv") return copy::Format::csv;
  return format == "binary" ? copy::Format::binary : copy::Format::text;
}

// The shards reject options that are not valid before any data is sent.
copy::Syntax syntax_of(const sql::Copy& copy) {
  const auto character = [&copy](std::string_view name, char otherwise) {
    const std::optional<std::string> value = option_value(copy, name);
    return value && value->size() == 1 ? value->front() : otherwise;
  };
  copy::Syntax syntax{format_of(copy)};
  const bool csv = syntax.format == copy::Format::csv;
  syntax.delimiter = character("delimiter", csv ? ',' : '\t');
  syntax.quote = character("quote", '"');
  syntax.escape = character("escape", syntax.quote);
  syntax.null = option_value(copy, "null").value_or(csv ? "" : "\\N");
  syntax.header = sql::is_enabled(copy.options, "header");
  return syntax;
}

copy::Layout layout_of(const sql::Copy& copy, const catalog::Relation& table,
                       const std::vector<std::string>& fields, const Names& names) {
  copy::Layout layout = framing_of(copy, names);
  layout.salts = table.salts;
  for (std::size_t place = 0; place < table.key.size(); ++place) {
    const std::string& key = table.columns[table.key[place]].name;
    const auto names_key = [&](std::string_view name) {
      const sql::Option* option = find_option(copy.options, name);
      if (option == nullptr) return false;
      return option->value == "*" ||
             std::ranges::any_of(option->list, [&](const std::string& column) {
               return names.spelling(column) == key;
             });
    };
    layout.key.push_back({table.key_types[place],
                          static_cast<std::size_t>(std::ranges::find(fields, key) - fields.begin()),
                          names_key("force_null"), names_key("force_not_null")});
  }
  if (find_option(copy.options, "default") != nullptr) {
    throw unsupported("cannot use COPY's DEFAULT option on a sharded table", "Give every value.");
  }
  // Each shard would count the rows that it skips, and number them, by itself.
  if (lowercase(option_value(copy, "on_error").value_or("")) == "ignore") {
    throw unsupported("cannot use COPY's ON_ERROR option on a sharded table",
                      "Copy into an ordinary table, and go on with INSERT ... SELECT.");
  }
  return layout;
}

CopyIn copy_into_sharded(const sql::Copy& copy, const catalog::Relation& table,
                         const Request& request) {
  const Names& names = request.names;
  std::vector<std::string> fields;
  for (const std::string& name : copy.columns) {
    fields.push_back(names.spelling(name));
    // The server words the error.
    if (std::ranges::count(table.columns, fields.back(), &catalog::Column::name) == 0) return {};
  }
  for (const catalog::Column& column : table.columns) {
    if (copy.columns.empty() && !column.generated) fields.push_back(column.name);
  }
  std::vector<CopyIds::Column> ids;
  for (const catalog::Column& column : table.columns) {
    if (std::ranges::count(fields, column.name) > 0) continue;
    const auto source = id_source(table, column, names);
    if (source && family_of(column.type) == types::KeyFamily::integer &&
        column.type != oid::kNumeric) {
      fields.insert(fields.begin() + std::ssize(ids), column.name);
      ids.push_back({*source, names.client_text(column.name), column.type});
    } else if (table.key_place(column.name) || default_needs_home(column, names.catalog())) {
      throw unsupported("cannot copy into sharded table " + quoted(table.name) +
                            " without column " + quoted(column.name),
                        "Include the column in the data, or use INSERT ... VALUES.");
    }
  }
  CopyIn result{&names.catalog().keyspaces[table.keyspace], layout_of(copy, table, fields, names)};
  if (!ids.empty()) result.ids = std::make_shared<CopyIds>(copy, request, std::move(ids));
  return result;
}

sql::Span query_span(const Request& request) {
  sql::Lexer lexer = request.lexer();
  sql::Token opening = lexer.next();
  while (!opening.is('(') && opening.kind != sql::TokenKind::end) opening = lexer.next();
  return {opening.end(), sql::read_list(lexer).begin};
}

// Nothing if the server will reject the columns.
std::optional<std::string> copied_columns(const sql::Copy& copy, const catalog::Relation& table,
                                          const Names& names) {
  std::vector<std::string> stored, listed;
  for (const catalog::Column& column : table.columns) {
    if (!column.generated) stored.push_back(column.name);
  }
  for (const std::string& name : copy.columns) {
    if (std::erase(stored, listed.emplace_back(names.spelling(name))) == 0) return std::nullopt;
  }
  if (copy.columns.empty()) listed = stored;
  if (const sql::Option* quoted = find_option(copy.options, "force_quote")) {
    for (const std::string& name : quoted->list) {
      if (std::ranges::count(listed, names.spelling(name)) == 0) return std::nullopt;
    }
  }
  if (copy.columns.empty() && stored.size() == table.columns.size()) return "*";
  std::string list;
  for (const std::string& name : listed)
    list += (list.empty() ? "" : ", ") + quote_name(names.client_text(name));
  return list;
}

void plan_table_query(CopyOut& out, const sql::Copy& copy, const Request& request) {
  const catalog::Relation* table = request.names.find(*copy.table).relation;
  const auto columns = table ? copied_columns(copy, *table, request.names) : std::nullopt;
  if (!columns) return;
  const sql::Tokens tokens(request.lexer());
  const std::size_t past_name = tokens.after_name(1);
  const std::size_t to = copy.columns.empty() ? past_name : tokens.after(past_name);
  if (tokens[1].is("binary") || tokens[to + 2].is("using") || tokens[to + 2].is("delimiters")) {
    out.refusal = unsupported("cannot use COPY BINARY or USING DELIMITERS across shards",
                              "Write COPY ... TO STDOUT (FORMAT binary), or (DELIMITER '...').");
    return;
  }
  const sql::Span name = tokens.span({1, past_name});
  out.query = tokens.span({1, to});
  out.table = table->oid;
  out.table_query = "SELECT " + *columns + " FROM ONLY " +
                    std::string(request.text.substr(name.begin, name.end - name.begin));
}

CopyOut copy_out(const sql::Copy& copy, Analysis& analysis, const Request& request) {
  CopyOut out{reach_of(analysis, request), syntax_of(copy)};
  if (out.obstacle.empty() && out.route->shards({}).size() < 2) return out;
  if (copy.table && !out.obstacle.empty()) {
    out.refusal = analysis.footprint.home_only.value_or(needs_one_shard(out.obstacle));
    return out;
  }
  if (out.obstacle.empty() && copy.query.writes()) return out;
  const copy::Syntax& syntax = out.syntax;
  if (!analysis.exact_strings &&
      !types::is_plain_ascii(syntax.null + syntax.delimiter + syntax.quote + syntax.escape)) {
    out.refusal = unsupported("cannot use escapes in COPY's non-ASCII options across shards",
                              "Write the characters themselves.");
    return out;
  }
  if (copy.table) {
    plan_table_query(out, copy, request);
  } else {
    out.query = query_span(request);
  }
  if (const sql::Option* quoted = find_option(copy.options, "force_quote")) {
    out.quotes_all = quoted->value == "*";
    out.quoted_columns = quoted->list;
  }
  if (const auto name = option_value(copy, "encoding");
      name && types::canonical_encoding(*name) != request.names.encodings().client) {
    out.encoding = name;
  }
  return out;
}

}  // namespace

copy::Layout framing_of(const sql::Copy& copy, const Names& names) {
  copy::Layout layout{syntax_of(copy)};
  layout.encodings = names.encodings();
  // Binary text is in the client's encoding, whatever the option says.
  if (const auto name = option_value(copy, "encoding");
      name && layout.format != copy::Format::binary) {
    layout.encodings.client = types::canonical_encoding(*name).value_or(layout.encodings.client);
  }
  if (layout.encodings.client != names.encodings().client && !types::is_plain_ascii(layout.null)) {
    throw unsupported("cannot use a non-ASCII NULL marker with COPY's ENCODING option",
                      "Set client_encoding instead.");
  }
  return layout;
}

Plan plan_copy(const sql::Copy& copy, const Request& request) {
  const Names& names = request.names;
  Analysis analysis = analyze(copy.query, request.text, names);
  const Resolved table = copy.table ? names.find(*copy.table) : Resolved{};
  if (copy.is_from) {
    analysis.footprint.add_write(table, names);
    analysis.footprint.effects.sends_errands |= table.relation && table.relation->watch.inserts;
  }
  if (copy.is_from && analysis.footprint.effects.calls_routed) {
    analysis.footprint.refuse(unsupported("cannot call a routed function in the WHERE of COPY",
                                          "Filter the rows before they are copied."));
  }
  if (copy.on_server) {
    analysis.footprint.needs_home(
        "cannot copy a sharded table to or from a server's file or program",
        "Use STDIN or STDOUT, as psql's \\copy does.");
  }
  Plan plan = plan_of(analysis.footprint, request);
  if (copy.is_from || copy.on_server) require_sharded_or_home(analysis.footprint, request);
  plan.effects.unshareable = true;
  if (copy.on_server) {
    plan.action = Routed{{home_route()}};
  } else if (!copy.is_from) {
    plan.action = copy_out(copy, analysis, request);
  } else if (table.is(Distribution::sharded) && names.has_several_shards()) {
    plan.action = copy_into_sharded(copy, *table.relation, request);
  } else {
    plan.action = CopyIn{};
  }
  return plan;
}

}  // namespace shoal::planner
