#pragma once

#include <array>
#include <chrono>
#include <deque>
#include <string>
#include <tuple>

#include "catalog/samples.h"
#include "metastore/heavy_counts.h"

namespace shoal::metastore {

// What a router's samples of the last minute add up to, in bounded memory.
class HeatWindow {
 public:
  using Moment = std::chrono::steady_clock::time_point;

  // For samples taken between the two moments. Also forgets those that have grown old.
  void add(const std::vector<catalog::Samples>& batches, Moment from, Moment to);
  bool empty() const { return periods_.empty(); }
  // As sql/heat_reports.sql reads it. The window must not be empty.
  std::string report(Moment now) const;

 private:
  struct Period {
    void add(const catalog::Samples& samples);
    void add(const Period& other);

    Moment start;
    // By keyspace and shard.
    std::map<std::pair<std::string, ShardId>, double> loads;
    // By keyspace, and by the first byte of the keys' locators.
    std::map<std::string, std::array<double, 256>> stretches;
    HeavyCounts<catalog::NamedKey> keys{256};  // The extra is their writes.
    // Inserts by table, keyspace and shard. The extra is those with a higher key than the last.
    HeavyCounts<std::tuple<Oid, std::string, ShardId>> steps{64};
    // The load by role and text. The extra is their calls.
    HeavyCounts<std::pair<std::string, std::string>> statements{64};
  };

  std::deque<Period> periods_;
};

}  // namespace shoal::metastore
