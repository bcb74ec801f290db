#pragma once

#include <optional>
#include <string>

#include "changes/lsn.h"
#include "metastore/connection.h"

namespace shoal::changes {

struct NewSlot {
  Lsn start;  // The slot has the transactions that commit from here on.
  // Shows exactly the earlier ones. It can be imported until the stream is next used.
  std::string snapshot;
};

// A logical replication connection, for one thread at a time. It never reconnects.
class Stream {
 public:
  // `preamble` is SQL to run first.
  Stream(metastore::Address address, const std::string& preamble, std::stop_token stop);

  // Waits for the transactions that have written. A temporary slot goes with this connection.
  NewSlot create_slot(const std::string& name, bool is_temporary);

  // Sends what the slot has not had confirmed, and maybe some that it has.
  void start(const std::string& slot, const std::string& publication);
  // What `decode` takes, or nothing by the deadline.
  std::optional<metastore::CopyData> receive(metastore::Clock::time_point deadline);
  // Lets the server forget the transactions that commit before `lsn`. It hangs up after a minute
  // without a call of this.
  void confirm(Lsn lsn);

 private:
  metastore::Connection connection_;
};

}  // namespace shoal::changes
