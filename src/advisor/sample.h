#pragma once

#include "advisor/database.h"
#include "advisor/session.h"

// The only queries that read users' rows. The server counts, and few values leave it.
namespace shoal::advisor {

// These fill in the columns' spreads, or else say why a table has none.
void sample_table(Session& session, Table& table);
// The largest tables, by the columns that could be keys. They share one table's budget.
void sample_tables(Session& session, Database& database);

// Whether some child has another key than its parent, among all rows of a small table or a sample
// of a large one. Nothing if the tables cannot be read.
std::optional<bool> find_crossing(Session& session, const Database& database, const ForeignKey& key,
                                  std::size_t child_key, std::size_t parent_key);

}  // namespace shoal::advisor
