#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "catalog/catalog.h"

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

inline Error changes_key(const catalog::Relation& table) {
  return unsupported("cannot change the shard key of " + quoted(table.name),
                     "Delete the row and insert it with the new key, in one transaction.");
}

}  // namespace shoal::planner
