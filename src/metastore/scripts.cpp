#include "metastore/scripts.h"

namespace shoal::metastore {

Release release() {
  return {.format = 2, .oldest_format = 2};
}

std::span<const char* const> schema_scripts() {
  static constexpr const char* kScripts[] = {
#include "metastore/sql/schema.list.inc"
  };
  return kScripts;
}

std::span<const char* const> migration_scripts() {
  static constexpr const char* kScripts[] = {
#include "metastore/sql/migrations/migrations.list.inc"
  };
  return kScripts;
}

}  // namespace shoal::metastore
