#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "placement/shard_id.h"

// From a sample of pages to the whole table. Equal values often share a page, so the evidence for
// a value is the number of pages that hold it, and not that of its rows.
namespace shoal::advisor {

// One column of a sample.
struct Counts {
  struct Value {
    std::int64_t hash = 0;
    double rows = 0;
    double pages = 0;
  };
  double fraction = 1;  // Of the table's pages.
  double rows = 0;
  double values = 0;
  double lone_values = 0;       // Those on one page only.
  double sightings = 0;         // The sum of each value's pages.
  std::vector<Value> heaviest;  // By rows.
};

struct Spread {
  struct Lump {
    std::size_t slot = 0;
    double share = 0;
  };
  double distinct = 0;
  double top_share = 0;     // Of the commonest value.
  std::vector<Lump> lumps;  // All other rows lie evenly over the slots.

  std::optional<std::string> top_value;  // Absent for NULL.
  std::optional<double> rise;  // The rank correlation of its values with the order of arrival.
  double long_share = 0;       // Of values too long to read.
};

Spread estimate_spread(const Counts& counts);

// Each slot's shard.
using Owners = std::vector<ShardId>;

// Each shard's share of the rows.
std::vector<double> shares_by_shard(const Spread& spread, const Owners& owners);
double busiest_share(const Spread& spread, const Owners& owners);
// The share of the rows that change shards.
double moved_share(const Spread& spread, const Owners& before, const Owners& after);

}  // namespace shoal::advisor
