#include "catalog/catalog.h"

namespace shoal::catalog {

const Function* Catalog::find_function(std::string_view name) const {
  if (const auto found = functions.find(name); found != functions.end()) return &found->second;
  if (!builtins) return nullptr;
  const auto found = builtins->find(name);
  return found == builtins->end() ? nullptr : &found->second;
}

ShardSet Catalog::all_shards() const {
  ShardSet ids;
  for (const Shard& shard : shards) {
    if (!shard.is_removed) ids.push_back(shard.id);
  }
  return ids;
}

}  // namespace shoal::catalog
