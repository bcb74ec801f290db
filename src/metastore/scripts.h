#pragma once

#include <span>

// The SQL in src/metastore/sql.
namespace shoal::metastore {

struct Release {
  int format;  // Any change to the SQL after a release needs a new one; see docs/upgrades.md.
  int oldest_format;  // Routers of this format or a later one can work with the catalog.
};
Release release();

// Make schema shoal, in this order.
std::span<const char* const> schema_scripts();

// Each takes the tables and types to the next format. The first starts from format 1.
std::span<const char* const> migration_scripts();

}  // namespace shoal::metastore
