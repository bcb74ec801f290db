#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

// The refusals that more than one part of the planner gives.
namespace shoal::planner {

inline std::string quoted(std::string_view name) {
  return "\"" + std::string(name) + "\"";
}

// `what` is part of a statement that is exact on one shard only.
inline Error needs_one_shard(std::string_view what) {
  return unsupported("cannot run " + std::string(what) + " across shards",
                     "Restrict every sharded table to one shard key value, as in WHERE key = $1.");
}

}  // namespace shoal::planner
