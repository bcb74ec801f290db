#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "metastore/server_watch.h"

namespace shoal::metastore {

// A router's way into its cluster: the hosts in its URL, each of which is a server of the home
// shard in any state.
class Entrance {
 public:
  // Connects to the first host that is a primary, or else to the first that answers.
  explicit Entrance(const std::string& url);

  Connection& connection() { return *connection_; }
  // The shards as that server knows them, with nothing but their names and servers.
  std::vector<catalog::Shard> read_shards();
  void close() { connection_.reset(); }

  // Any thread may call.
  Address address_at(const std::string& url) const { return shard_address(url, reached_); }
  // For one thread at a time.
  ServerWatch::Listings list_servers(std::span<const catalog::Shard> shards);

 private:
  ServerWatch::Listing list_home(const catalog::Shard& home);

  std::vector<Options> hosts_;  // The one that was reached is not among them.
  Options reached_;
  std::optional<Connection> connection_;
  bool has_standby_ = false;             // Home has been seen to have one.
  std::set<std::string> listed_places_;  // Of home's servers, in any catalog so far.
};

}  // namespace shoal::metastore
