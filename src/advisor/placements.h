#pragma once

#include <string>
#include <vector>

#include "advisor/session.h"
#include "advisor/spread.h"

// Shoal's own placements, which the server computes, over shards called s0, s1 and so on.
namespace shoal::advisor {

// The slots of a new keyspace with the default placement.
Owners place_slots(Session& session, std::size_t shards);

struct Growth {
  std::string placement;
  std::size_t shards = 0;  // After it.
  double keys_moved = 0;
  double rows_moved = 0;
  double busiest_share = 0;
};

// One more shard, and twice as many, under each placement. What is left out gets a note.
std::vector<Growth> try_growing(Session& session, std::size_t shards, const Spread& spread,
                                std::vector<std::string>& notes);

}  // namespace shoal::advisor
