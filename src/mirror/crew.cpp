#include "mirror/crew.h"

#include <fmt/format.h>

#include <condition_variable>
#include <mutex>

#include "base/error.h"
#include "base/text.h"

namespace shoal::mirror {

metastore::Address Crew::address(ShardId shard) const {
  return membership_.address_of(catalog()->shards.at(shard));
}

std::string Crew::enrolment() const {
  return fmt::format("SELECT shoal.enrol({}, {})", quote_literal(membership_.router_id()), term_);
}

Connection Crew::connect(ShardId shard) const {
  Connection connection(address(shard), kNoTimeout, stop_);
  connection.never_reconnect();
  connection.run(enrolment());
  return connection;
}

void Crew::pause(metastore::Duration time) const {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop_, time, [] { return false; });
  if (stop_.stop_requested()) throw Error("57014", "the job was interrupted");
}

bool is_passing(const Error& error) {
  const std::string_view code = error.sqlstate();
  return code.starts_with("08") || code.starts_with("40") || code.starts_with("57") ||
         code == "25P03" || code == "53300" || code == "55P03" || code == "55006";
}

}  // namespace shoal::mirror
