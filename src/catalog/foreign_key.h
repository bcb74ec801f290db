#pragma once

#include <string>
#include <vector>

#include "base/values.h"

namespace shoal::catalog {

// A tenant-local or cross-shard foreign key: see metastore/sql/foreign_keys.sql.
struct ForeignKey {
  std::string name;
  std::vector<std::size_t> columns;  // Positions in Relation::columns.
  Oid parent = 0;
  std::vector<std::size_t> parent_columns;
  bool crosses_shards = false;
  bool same_key = false;            // Every child is known to have its parent's shard key.
  std::string deferrable_triggers;  // Shoal's own, as SET CONSTRAINTS lists them.
  std::string tag;                  // What shards call it.
};

}  // namespace shoal::catalog
