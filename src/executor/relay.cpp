#include "executor/relay.h"

#include <algorithm>
#include <list>

namespace shoal::executor {
namespace {

using namespace wire::from_server;

constexpr std::size_t kMostHeldBytes = 1 << 30;

}  // namespace

Request request_for(const Portal& portal, const Client& client) {
  const Planned& planned = *portal.statement;
  Request request{.result_formats = portal.bind.result_formats,
                  .max_rows = portal.max_rows,
                  .describe = client.owes_description};
  request.statement.sql = portal.text();
  if (portal.simple) return request;
  request.statement.types = planned.types;
  request.values = portal.bind.values;
  // An unnamed statement that returns rows must survive DDL that changes them.
  const bool promoted =
      planned.cached && planned.plan.generic_plan_is_safe && !planned.plan.returns_rows;
  if (portal.named_statement || promoted) request.statement.id = planned.id;
  return request;
}

bool send_binding(backend::Connection& connection, const catalog::Catalog& catalog,
                  const Request& request) {
  const OidTranslator oids(catalog, connection.shard(), OidTranslator::Direction::from_home);
  backend::Statement statement = request.statement;
  connection.trace(statement.sql);
  Values values = request.values;
  const auto is_foreign = [&](Oid type) { return oids.type(type) != type; };
  const auto holds_oids = [&](const Value& value) {
    return value.binary && value.bytes && oids.holds_oids(value.type);
  };

  std::vector<Oid> own_types;
  if (std::ranges::any_of(statement.types, is_foreign)) {
    for (const Oid type : statement.types) own_types.push_back(oids.type(type));
    statement.types = own_types;
  }
  std::vector<Value> own_values;
  std::list<std::string> own_bytes;
  if (oids.needed() && std::ranges::any_of(values, holds_oids)) {
    own_values.assign(values.begin(), values.end());
    for (Value& value : own_values) {
      if (!holds_oids(value)) continue;
      oids.value(own_bytes.emplace_back(*value.bytes), value.type);
      value.bytes = own_bytes.back();
    }
    values = own_values;
  }
  const auto own_sql = connection.edited(statement.sql, statement.id);
  if (own_sql) statement.sql = *own_sql;
  const bool parses = connection.send_parse(statement);
  connection.send_bind(request.portal, statement.id, values, request.result_formats);
  return parses;
}

void send_execution(backend::Connection& connection, const catalog::Catalog& catalog,
                    const Request& request) {
  const bool translates_rows =
      !catalog.shards[connection.shard()].types_to_home.empty() &&
      std::ranges::any_of(request.result_formats, [](auto format) { return format != 0; });
  if (request.describe || translates_rows) connection.send_describe_portal(request.portal);
  connection.send_execute(request.portal, request.max_rows);
}

void send_request(backend::Connection& connection, const catalog::Catalog& catalog,
                  const Request& request, Client& client) {
  if (!send_binding(connection, catalog, request)) client.acknowledge_parse();
  send_execution(connection, catalog, request);
  connection.sync();
}

void send_portal(backend::Connection& connection, const Portal& portal, Client& client) {
  if (portal.simple) return connection.send_query(portal.text());
  send_request(connection, portal.catalog(), request_for(portal, client), client);
}

void hold_row(std::string& rows, const wire::Message& row) {
  if (rows.size() + row.whole.size() > kMostHeldBytes) {
    throw Error("54000", "cannot hold more than 1 GB of rows from several shards")
        .hint("Return fewer rows, or fetch them all at once.");
  }
  rows += row.whole;
}

Relay::Relay(Client& client, const catalog::Catalog& catalog, ShardId shard, std::string* hold)
    : client_(client),
      oids_(catalog, shard, OidTranslator::Direction::to_home),
      shard_(shard),
      hold_(hold) {}

void Relay::take(const wire::Message& message) {
  switch (message.type()) {
    case kDataRow:
      return take_row(message);
    case kParseComplete:
      return client_.acknowledge_parse();
    case kBindComplete:
      return client_.acknowledge_bind();
    case kRowDescription:
      return take_description(message.body());
    case kNoData:
      return client_.describe();
    case kCommandComplete:
      outcome.tag = wire::Reader(message.body()).string();
      return;
    case kPortalSuspended:
      outcome.end = Outcome::End::suspended;
      return;
    case kEmptyQuery:
      outcome.end = Outcome::End::empty;
      return;
    case kNotice:
      client_.forward(message.whole);
      return client_.flush();
    case kFunctionResult:
      return client_.forward(message.whole);
    case kReady:
      return;
    default:
      throw Error("08P01", std::string("unexpected message from a shard: ") + message.type());
  }
}

void Relay::take_description(std::string_view body) {
  if (shard_ == kHomeShard) return client_.describe(body);
  // Patched in place: this runs for every query.
  static thread_local std::string patched;
  patched = body;
  wire::Reader reader(patched);
  const std::size_t count = reader.int16();
  for (std::size_t column = 0; column < count; ++column) {
    reader.string();
    char* field = &patched[patched.size() - reader.rest().size()];
    wire::Reader fixed(reader.bytes(18));
    store_big(field, oids_.relation(fixed.int32()));
    fixed.int16();
    const Oid type = oids_.type(fixed.int32());
    store_big(field + 6, type);
    if (fixed.rest().back() != 0 && oids_.needed() && oids_.holds_oids(type)) {
      nested_.resize(column + 1);
      nested_.back() = type;
    }
  }
  client_.describe(patched);
}

void Relay::take_row(wire::Message row) {
  ++outcome.rows;
  client_.source_of_rows = shard_;
  if (client_.discards_rows) return;
  if (!nested_.empty()) {
    translated_ = row.whole;
    wire::Reader reader(row.body().substr(2));
    for (const Oid type : nested_) {
      const auto value = reader.value();
      if (!value) continue;
      const std::size_t end = translated_.size() - reader.rest().size();
      oids_.value(std::span(translated_).subspan(end - value->size(), value->size()), type);
    }
    row.whole = translated_;
  }
  if (hold_ != nullptr) return hold_row(*hold_, row);
  client_.forward(row.whole);
}

Task<Outcome> Relay::pump(backend::Connection& connection) {
  try {
    while (connection.busy() || connection.broken()) {
      if (const auto message = connection.poll()) {
        take(*message);
        if (client_.congested()) co_await client_.drain();
      } else {
        co_await connection.more();
      }
    }
  } catch (Error& error) {
    if (error.get('W').starts_with("PL/pgSQL function shoal.")) error.erase('W');
    if (!outcome.tag.empty() && !client_.in_simple_query) error.set(kTagBeforeCommit, outcome.tag);
    // Away from home, every sequence is kept at its limit.
    if (shard_ == kHomeShard || error.sqlstate() != "2200H") throw;
    throw unsupported(
        "cannot draw from a sequence on this shard",
        "Give the column's value, or use INSERT ... VALUES, for which the router draws one.");
  }
  co_return outcome;
}

}  // namespace shoal::executor
