#pragma once

#include "advisor/database.h"
#include "advisor/session.h"

namespace shoal::advisor {

// Reads the system catalogs and the counters, and no user's row.
Database survey(Session& session);

// `name` is as SQL has it, or as it is stored, with or without its schema. Throws if that is not
// exactly one table.
std::size_t find_table(const Database& database, const std::string& name);

// Waits, and replaces the counts of written rows by those of that time.
void watch_writes(Session& session, std::chrono::seconds time, Database& database);

}  // namespace shoal::advisor
