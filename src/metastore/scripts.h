#pragma once

#include <span>

// The SQL in src/metastore/sql.
namespace shoal::metastore {

// Make schema shoal, in this order.
std::span<const char* const> schema_scripts();

// Each takes the tables and types to the next format. The first starts from format 1.
std::span<const char* const> migration_scripts();

}  // namespace shoal::metastore
