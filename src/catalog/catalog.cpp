#include "catalog/catalog.h"

namespace shoal::catalog {

std::optional<std::size_t> Relation::key_place(std::size_t column) const {
  for (std::size_t place = 0; place < key.size(); ++place) {
    if (key[place] == column) return place;
  }
  return std::nullopt;
}

std::optional<std::size_t> Relation::key_place(std::string_view column) const {
  for (std::size_t place = 0; place < key.size(); ++place) {
    if (columns[key[place]].name == column) return place;
  }
  return std::nullopt;
}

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
