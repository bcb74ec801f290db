#pragma once

#include <memory>
#include <optional>

#include "catalog/catalog.h"
#include "planner/constant.h"

namespace shoal::planner {

// A statement that names no shard key, but one value of a global index. It needs only the shards
// of the rows that have the value.
struct Lookup {
  const catalog::Relation* table = nullptr;
  catalog::GlobalIndex index;
  Constant value;
  types::KeyType type;
  types::Encodings encodings;
  // One row has the value, and a shard that returns or changes any rows has given the whole answer.
  bool proves_hit = false;
  // It joins by other unique columns too, so the answer may be empty on every shard and yet exist.
  bool may_need_partners = false;

  // As for a shard key. Nothing for NULL, or where only a server can tell.
  std::optional<std::uint64_t> hash(Values parameters) const {
    const auto hashed = Hasher{type, types::KeyUse::compare, encodings, parameters}.hash(value);
    return hashed == 0 ? std::nullopt : hashed;
  }
};

}  // namespace shoal::planner
