#pragma once

#include <functional>
#include <vector>

#include "advisor/database.h"
#include "catalog/catalog.h"

// Where each table would live, and what would become of the constraints.
namespace shoal::advisor {

struct Place {
  catalog::Distribution distribution = catalog::Distribution::home;
  std::size_t key = 0;

  bool is_sharded() const { return distribution == catalog::Distribution::sharded; }
  bool is_reference() const { return distribution == catalog::Distribution::reference; }
  auto operator<=>(const Place&) const = default;
};
using Layout = std::vector<Place>;  // By table.

// Who enforces a foreign key; see metastore/sql/foreign_keys.sql.
enum class Scope {
  native,
  tenant,
  cluster,
  declared_cluster,  // It would be `tenant`, but rows may break that rule.
};

inline bool crosses_shards(Scope scope) {
  return scope == Scope::cluster || scope == Scope::declared_cluster;
}

// Whether a child may have another shard key than its parent.
using Crosses = std::function<bool(const ForeignKey&, const Layout&)>;

// By foreign key.
std::vector<Scope> scopes_of(const Database& database, const Layout& layout,
                             const Crosses& crosses);

// The unique indexes that lack the shard key.
std::vector<const Index*> global_indexes(const Table& table, const Place& place);
// Such an index needs no entries.
bool is_generated_id(const Table& table, const Index& index);

}  // namespace shoal::advisor
