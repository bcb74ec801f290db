#pragma once

#include <list>
#include <optional>
#include <string>

#include "cli/local_server.h"
#include "metastore/connection.h"

namespace shoal::cli {

// Call before a shard's servers start. If one of its replicas has been promoted, that takes the
// shard's place, and the servers that it has deposed are set aside. Replicas that are no longer
// wanted, or have another history, are deleted.
void sort_out_servers(const LocalFolder& folder, const std::string& shard);

// The replicas of one shard of a local cluster. Each commit waits for all that answer, so that any
// of those can be promoted without a loss.
class LocalReplicas {
 public:
  // Frees the primary from waiting for the replicas of an earlier run.
  LocalReplicas(const LocalFolder& folder, const LocalServer& primary);

  // As with servers, each step is taken for all shards before the next.
  void create();
  void start();
  void wait_until_ready();

  // Call now and then.
  void check();
  void begin_stop();

  const LocalServer& primary() const { return primary_; }
  const std::list<LocalServer>& servers() const { return servers_; }

 private:
  bool streams_soon(LocalServer& replica);
  void require(const std::vector<std::string>& names);
  void require_those_that_answer();

  const LocalFolder& folder_;
  const LocalServer& primary_;
  metastore::Connection connection_;
  std::list<LocalServer> servers_;
  std::optional<std::vector<std::string>> required_;
  metastore::Clock::time_point marked_at_;
  std::string mark_ = "0/0";  // What the primary had written then.
  std::vector<std::string> late_;
  bool has_promotion_ = false;
};

}  // namespace shoal::cli
