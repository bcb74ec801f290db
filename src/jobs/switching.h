#pragma once

#include "jobs/mirrors.h"

namespace shoal::jobs {

// Hands a job's gated waves over to their targets, one at a time. Its mirrors must be running.
void switch_waves(Shards& shards, Mirrors& mirrors, const std::string& job, Meter& meter);

}  // namespace shoal::jobs
