#include "advisor/spread.h"

#include <algorithm>
#include <cmath>

#include "placement/keyspace.h"

namespace shoal::advisor {

Spread estimate_spread(const Counts& counts) {
  Spread spread;
  const double unread = 1 - counts.fraction;
  // Haas and Stokes's estimator, which ANALYZE applies to rows.
  spread.distinct = counts.values / (1 - unread * counts.lone_values / counts.sightings);
  for (const Counts::Value& value : counts.heaviest) {
    // A value that was seen on few pages stands for many that were not seen, and those lie evenly.
    // This much of it gives the shards' shares the variance that they have in the whole table.
    const double share = value.rows / counts.rows * std::sqrt(1 - unread / value.pages);
    spread.lumps.push_back({placement::slot_of(static_cast<std::uint64_t>(value.hash)), share});
  }
  if (!spread.lumps.empty()) spread.top_share = spread.lumps.front().share;
  return spread;
}

std::vector<double> shares_by_shard(const Spread& spread, const Owners& owners) {
  std::vector<double> shares(std::ranges::max(owners) + 1U);
  double even = 1;
  for (const Spread::Lump& lump : spread.lumps) {
    shares[owners[lump.slot]] += lump.share;
    even -= lump.share;
  }
  for (const ShardId owner : owners) shares[owner] += even / placement::kSlots;
  for (double& share : shares) share = std::clamp(share, 0.0, 1.0);
  return shares;
}

double busiest_share(const Spread& spread, const Owners& owners) {
  return std::ranges::max(shares_by_shard(spread, owners));
}

double moved_share(const Spread& spread, const Owners& before, const Owners& after) {
  Owners stays(before.size());
  std::ranges::transform(before, after, stays.begin(), std::equal_to());
  return shares_by_shard(spread, stays).front();
}

}  // namespace shoal::advisor
