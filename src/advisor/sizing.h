#pragma once

#include <optional>
#include <string>
#include <vector>

#include "advisor/database.h"

// Whether to shard at all, and onto how many servers.
namespace shoal::advisor {

// Writes are rows a second, and growth is bytes a month.
struct Load {
  std::optional<double> bytes;
  std::optional<double> writes;
  std::optional<double> growth;
};

// What one shard should bear.
struct Capacity {
  double bytes = 1ULL << 40U;
  double writes = 5000;
};

struct Sizing {
  std::size_t for_storage = 1;
  std::size_t for_writes = 1;
  std::size_t needed = 1;
  std::size_t in_a_year = 1;
  std::string verdict;  // "not_yet", "soon" or "now".
  std::string summary;
};

Sizing size_cluster(const Load& load, const Capacity& capacity);

// Fills in what `given` lacks, as far as the server has counted. `is_watched` vouches for a count
// of a short time.
Load measure_load(Load given, const Database& database, bool is_watched);

struct Remedy {
  std::string name;
  std::string advice;
};

// What is cheaper than sharding. The database is empty if there are only figures.
std::vector<Remedy> cheaper_fixes(const Database& database, std::optional<double> read_share);

// The chance that some shard is slow, if each is that often and on its own.
double chance_of_slow_shard(std::size_t shards, double slow_share);

}  // namespace shoal::advisor
