#pragma once

#include <map>
#include <string>

#include "metastore/connection.h"

// A restored server's catalog still leads to the cluster that it is a copy of.
namespace shoal::metastore {

struct RestoredServers {
  std::string home_url;
  std::map<std::string, std::string> urls;  // Of the other shards, by name.
  bool needs_point = true;
};

// Makes them a cluster of their own, and connects to no other server. It may be run again if it is
// cut short. Returns the name of the point that they were restored to, if any.
std::string finish_restore(const RestoredServers& servers);

// Throws if a router that entered here, by `url`, would work on another cluster's shards.
void refuse_restored_copy(Connection& home, const std::string& url);

}  // namespace shoal::metastore
