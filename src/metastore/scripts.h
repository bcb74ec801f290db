#pragma once

#include <span>

// The SQL in src/metastore/sql.
namespace shoal::metastore {

// Make schema shoal, in this order.
std::span<const char* const> schema_scripts();

}  // namespace shoal::metastore
