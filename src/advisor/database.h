#pragma once

#include <optional>
#include <string>
#include <vector>

#include "advisor/spread.h"
#include "base/values.h"
#include "types/key.h"

// What the advisor knows of a database. Tables and columns are referred to by position.
namespace shoal::advisor {

struct Column {
  std::string name;
  std::string type;
  Oid base_type = 0;  // Domains are looked through.
  bool is_generated = false;
  bool is_deterministic = true;  // Its collation.
  bool is_scalar = true;         // No array, document or the like, which are not sampled.
  bool is_numbered = false;      // A sequence fills it.
  bool is_stamped = false;       // The clock does.
  std::optional<Spread> spread;

  bool is_moment() const { return types::is_moment(types::family_of(base_type)); }
  bool is_hashable() const {
    return types::family_of(base_type) && !is_moment() && !is_generated && is_deterministic;
  }
};

// Also the index of an exclusion constraint, or of one partition.
struct Index {
  std::string name;
  std::vector<std::size_t> columns;  // Those that it compares by equality.
  std::optional<std::size_t> first;  // Absent for an expression.
  bool is_unique = false;            // Or exclusive.
  bool is_primary = false;
  bool is_simple = false;  // Of one column, and all rows.
  std::string obstacle;    // Why it cannot be enforced across shards.
};

struct Table {
  Oid oid = 0;
  std::string schema;
  std::string name;
  std::string sql;    // Qualified, and quoted where it must be.
  std::string label;  // Likewise, but not qualified by public.
  std::vector<Oid> partitions;
  bool is_partitioned = false;
  bool is_clustered = false;
  bool forces_row_security = false;  // On an owner whom that binds.
  std::string obstacle;              // Why it must stay on the home shard.
  std::string unread;                // Why it has no sample.
  std::vector<Column> columns;
  std::vector<Index> indexes;

  double bytes = 0;  // With its indexes.
  double pages = 0;  // Without.
  double rows = 0;
  double sampled_rows = 0;
  // Counted by the server, over Database::counted_seconds.
  double inserted = 0;
  double updated = 0;
  double deleted = 0;
  double scans = 0;
  double scanned_rows = 0;
  double unused_index_bytes = 0;

  double writes() const { return inserted + updated + deleted; }
};

struct ForeignKey {
  std::string name;
  std::size_t child = 0;
  std::size_t parent = 0;
  std::vector<std::size_t> columns;
  std::vector<std::size_t> parent_columns;
  bool is_valid = true;
};

struct Database {
  std::string name;
  std::string version;
  std::string search_path;  // Of the database, and not of the advisor's session.
  bool is_standby = false;
  bool is_shard = false;
  double bytes = 0;
  double counted_seconds = 0;
  std::vector<Table> tables;  // The largest first.
  std::vector<ForeignKey> foreign_keys;
};

}  // namespace shoal::advisor
