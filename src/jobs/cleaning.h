#pragma once

#include "jobs/mirrors.h"

namespace shoal::jobs {

// Deletes the spare rows that no job keeps any longer, if there are any.
void clean_up(Shards& shards, Mirrors& mirrors);

}  // namespace shoal::jobs
