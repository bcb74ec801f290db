// COPY TO STDOUT, where the router has to put the answer together or to check its snapshots. The
// query runs by itself, and the router writes its rows.

#include <fmt/format.h>

#include <algorithm>

#include "base/oids.h"
#include "base/text.h"
#include "copy/row_writer.h"
#include "executor/actions.h"
#include "executor/enlist.h"
#include "executor/executor.h"
#include "executor/inner_query.h"
#include "executor/shipment.h"

namespace shoal::executor {
namespace {

using namespace wire::from_server;
using planner::CopyOut;
using Fields = std::vector<wire::Field>;

constexpr std::uint32_t kConvertedBatchRows = 1000;

// Has the home shard copy no rows of the same columns, which checks the options. Passes on its
// CopyOutResponse, and returns its data.
Task<std::string> copy_nothing(Context& context, const Portal& portal, const CopyOut& plan,
                               const Fields& fields) {
  std::vector<std::string> columns;
  for (const wire::Field& field : fields) columns.push_back("NULL AS " + quote_name(field.name));
  const std::string head = fmt::format("COPY (SELECT {} WHERE false{}", fmt::join(columns, ", "),
                                       plan.table == 0 ? "" : ")");
  backend::Connection& home = *(co_await enlist(context, portal, {kHomeShard})).front()->connection;
  home.send_query(head + std::string(portal.text().substr(plan.query->end)));
  std::string data;
  try {
    while (home.busy()) {
      const wire::Message message = co_await home.next();
      if (message.type() == kCopyOut) context.client.forward(message.whole);
      if (message.type() == kCopyData) data += message.body();
    }
  } catch (Error& error) {
    shift_position(error, portal.text().substr(0, plan.query->end), context, head);
    throw;
  }
  co_return data;
}

// Bind checks the client's rights, as one server does before it begins to copy.
Task<> check_rights(Context& context, const Portal& portal, const Portal& query) {
  backend::Connection& home = *(co_await enlist(context, portal, {kHomeShard})).front()->connection;
  send_binding(home, query.catalog(), {{query.text()}});
  home.sync();
  co_await home.result();
}

std::vector<bool> forced_quotes(const CopyOut& plan, const Fields& fields) {
  std::vector<bool> forced(fields.size(), plan.quotes_all);
  for (const std::string& name : plan.quoted_columns) {
    const auto found = std::ranges::find(fields, name, &wire::Field::name);
    if (found == fields.end()) {
      throw unsupported("cannot find a column that FORCE_QUOTE names", "Give it a plain alias.");
    }
    forced[found - fields.begin()] = true;
  }
  return forced;
}

// A binary DataRow is a row of the binary format as it is.
Task<std::uint64_t> copy_binary(Context& context, Portal& query, std::string lead) {
  std::uint64_t count = 0;
  const auto send = [&](std::string_view data) {
    wire::Writer(context.client.stream().output(), kCopyData).bytes(lead).bytes(data);
    lead.clear();
  };
  const Client::Diversion diversion(context.client, [&](const wire::Message& row) {
    ++count;
    send(row.body());
  });
  query.bind.result_formats = {1};
  co_await execute(context, query);
  send(copy::kBinaryTrailer);
  co_return count;
}

Task<std::uint64_t> copy_lines(Context& context, Portal& query, const copy::RowWriter& writer) {
  std::uint64_t count = 0;
  const Client::Diversion diversion(context.client, [&](const wire::Message& row) {
    ++count;
    std::string& out = context.client.stream().output();
    const wire::Writer message(out, kCopyData);
    writer.write(row.body(), out);
  });
  co_await execute(context, query);
  co_return count;
}

Task<> send_converted(Context& context, const Portal& query, Array lines,
                      std::string_view encoding) {
  // In FROM, unnest would store its rows, perhaps in a file.
  constexpr std::string_view kConvert = "SELECT pg_catalog.convert_to(pg_catalog.unnest($1), $2)";
  static constexpr Oid kTypes[] = {oid::kTextArray};
  const std::string array = std::move(lines).take();
  const Value values[] = {{array, true}, {encoding}};
  backend::Connection& home = *(co_await context.participants().join(kHomeShard))->connection;
  send_request(home, query.catalog(), {{kConvert, kTypes}, values, wire::kAllBinary},
               context.client);
  while (home.busy()) {
    const wire::Message message = co_await home.next();
    if (message.type() != kDataRow) continue;
    context.client.send(kCopyData, wire::Reader(message.body().substr(2)).value().value_or(""));
    if (context.client.congested()) co_await context.client.drain();
  }
}

// Only a server knows every encoding. The query is suspended while the home shard converts.
Task<std::uint64_t> copy_converted(Context& context, Portal& query, const copy::RowWriter& writer,
                                   std::string_view encoding) {
  std::uint64_t count = 0;
  query.alone = false;
  query.max_rows = kConvertedBatchRows;
  while (query.state != Portal::State::done) {
    Array lines({});
    const Client::Diversion diversion(context.client, [&](const wire::Message& row) {
      std::string value(4, '\0');
      writer.write(row.body(), value);
      store_big(value.data(), static_cast<std::uint32_t>(value.size() - 4));
      lines.add(value);
    });
    co_await execute(context, query);
    count += lines.size();
    co_await send_converted(context, query, std::move(lines), encoding);
  }
  co_return count;
}

}  // namespace

Task<Outcome> copy_across(Context& context, const Portal& portal, const CopyOut& plan) {
  if (plan.refusal) throw Error(*plan.refusal);
  Portal query;
  if (plan.table == 0) {
    co_await bind_inner_query(context, portal, *plan.query, query);
  } else {
    query.statement = co_await context.statements.plan(plan.table_query);
    query.transaction = context.transaction.serial();
    co_await context.statements.describe(*query.statement);
  }
  query.alone = portal.alone;
  const auto description = query.statement->description;
  if (description->rows.empty()) throw Error("0A000", "COPY query must have a RETURNING clause");
  const Fields fields = wire::read_fields(description->rows);
  if (plan.obstacle.empty()) co_await check_rights(context, portal, query);
  const std::string header = co_await copy_nothing(context, portal, plan, fields);

  std::uint64_t count = 0;
  if (plan.syntax.format == copy::Format::binary) {
    count = co_await copy_binary(context, query, header.substr(0, copy::kBinaryHeaderSize));
  } else {
    if (!header.empty()) context.client.send(kCopyData, header);
    const copy::RowWriter writer(plan.syntax, forced_quotes(plan, fields));
    count = co_await (plan.encoding ? copy_converted(context, query, writer, *plan.encoding)
                                    : copy_lines(context, query, writer));
  }
  close(context, query);
  context.client.send(kCopyDone);
  co_return Outcome{fmt::format("COPY {}", count)};
}

}  // namespace shoal::executor
