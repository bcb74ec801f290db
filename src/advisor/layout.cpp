#include "advisor/layout.h"

#include <algorithm>

namespace shoal::advisor {
namespace {

// The parent's column that a child's is paired with.
std::optional<std::size_t> partner_of(const ForeignKey& key, std::size_t column) {
  const auto found = std::ranges::find(key.columns, column);
  if (found == key.columns.end()) return std::nullopt;
  return key.parent_columns[static_cast<std::size_t>(found - key.columns.begin())];
}

bool keys_share_parent(const Database& database, const Layout& layout, const ForeignKey& key) {
  for (const ForeignKey& own : database.foreign_keys) {
    if (own.child != key.child || &own == &key) continue;
    const auto anchor = partner_of(own, layout[key.child].key);
    if (anchor && std::ranges::any_of(database.foreign_keys, [&](const ForeignKey& other) {
          return other.child == key.parent && other.parent == own.parent &&
                 partner_of(other, layout[key.parent].key) == anchor;
        })) {
      return true;
    }
  }
  return false;
}

Scope scope_of(const Database& database, const Layout& layout, const ForeignKey& key) {
  const Place &child = layout[key.child], &parent = layout[key.parent];
  const auto family = [&](std::size_t table) {
    return types::family_of(database.tables[table].columns[layout[table].key].base_type);
  };
  if (!child.is_sharded() && !parent.is_sharded()) return Scope::native;
  if (parent.is_reference()) return Scope::native;
  if (!child.is_sharded() || !parent.is_sharded() || family(key.child) != family(key.parent))
    return Scope::cluster;
  if (partner_of(key, child.key) == parent.key) return Scope::native;
  const bool is_local = std::ranges::count(key.parent_columns, parent.key) == 0 &&
                        keys_share_parent(database, layout, key);
  return is_local ? Scope::tenant : Scope::cluster;
}

}  // namespace

std::vector<Scope> scopes_of(const Database& database, const Layout& layout,
                             const Crosses& crosses) {
  std::vector<Scope> scopes;
  for (const ForeignKey& key : database.foreign_keys) {
    const Scope scope = scope_of(database, layout, key);
    scopes.push_back(scope == Scope::tenant && crosses(key, layout) ? Scope::declared_cluster
                                                                    : scope);
  }
  return scopes;
}

std::vector<const Index*> global_indexes(const Table& table, const Place& place) {
  std::vector<const Index*> found;
  for (const Index& index : table.indexes) {
    if (place.is_sharded() && index.is_unique && std::ranges::count(index.columns, place.key) == 0)
      found.push_back(&index);
  }
  return found;
}

bool is_generated_id(const Table& table, const Index& index) {
  return index.is_simple && table.columns[*index.first].is_numbered;
}

}  // namespace shoal::advisor
