#pragma once

#include "advisor/session.h"
#include "advisor/workload.h"

namespace shoal::advisor {

// Adds what pg_stat_statements has recorded for this database. Returns the calls whose text this
// role may not see. Throws if the extension is not at work here.
double read_recorded_statements(Session& session, Workload& workload);

}  // namespace shoal::advisor
