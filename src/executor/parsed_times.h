#pragma once

#include <string>

#include "executor/plan_cache.h"
#include "transaction/transaction.h"

// A server reads a prepared statement's dates and times once, as it parses the statement. The
// router may prepare it again on any connection, by when the session's settings may be others.
namespace shoal::executor {

bool reads_times_alike(const backend::Profile& one, const backend::Profile& other);

// The statement's text, with each such literal spelled so that all settings read it as
// `when_parsed` did. `types` are those of all its parameters.
Task<std::string> pin_parsed_times(transaction::Transaction& transaction, const Planned& planned,
                                   std::span<const Oid> types, const planner::Context& planning,
                                   const backend::Profile& when_parsed);

}  // namespace shoal::executor
