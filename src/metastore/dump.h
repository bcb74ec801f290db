#pragma once

#include <string>

#include "metastore/address.h"

namespace shoal::metastore {

// SQL that recreates the database's schema, but for schema shoal. Runs pg_dump: that of
// `major_version` where the distribution has it, or else the one on the PATH.
std::string dump_schema(const Options& database, int major_version);

}  // namespace shoal::metastore
