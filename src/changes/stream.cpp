#include "changes/stream.h"

#include <fmt/format.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"

namespace shoal::changes {
namespace {

metastore::Address for_replication(metastore::Address address) {
  address.renew = nullptr;
  address.options["replication"] = "database";
  // With no limit, a frozen router would keep the server from shutting down.
  address.options["options"] += " -c wal_sender_timeout=60s";
  return address;
}

}  // namespace

Stream::Stream(metastore::Address address, const std::string& preamble, std::stop_token stop)
    : connection_(for_replication(std::move(address)), std::chrono::years(1), std::move(stop)) {
  connection_.never_reconnect();
  connection_.run(preamble);
}

NewSlot Stream::create_slot(const std::string& name, bool is_temporary) {
  const Row slot =
      connection_
          .run(fmt::format("CREATE_REPLICATION_SLOT {} {} LOGICAL pgoutput (SNAPSHOT 'export')",
                           quote_name(name), is_temporary ? "TEMPORARY" : ""))
          .at(0);
  return {.start = parse_lsn(*slot.at(1)), .snapshot = *slot.at(2)};
}

void Stream::start(const std::string& slot, const std::string& publication) {
  connection_.run(
      fmt::format("START_REPLICATION SLOT {} LOGICAL 0/0 "
                  "(proto_version '1', messages 'true', publication_names {})",
                  quote_name(slot), quote_literal(quote_name(publication))));
}

std::optional<metastore::CopyData> Stream::receive(metastore::Clock::time_point deadline) {
  std::optional<metastore::CopyData> data = connection_.read_copy(deadline);
  if (data && data->is_end()) throw Error("08006", "a shard has ended its stream of changes");
  return data;
}

void Stream::confirm(Lsn lsn) {
  std::string status = "r";
  for (int written_flushed_applied = 0; written_flushed_applied < 3; ++written_flushed_applied) {
    append_big(status, lsn);
  }
  status.append(sizeof(std::int64_t) + 1, '\0');  // No clock, and no wish for a reply.
  connection_.write_copy(status);
}

}  // namespace shoal::changes
