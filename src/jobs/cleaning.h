#pragma once

#include "jobs/mirrors.h"

namespace shoal::jobs {

// Deletes the spare rows that no job keeps any longer, until it must give way. False if there are
// none, or it is not their turn.
bool clean_up(Shards& shards, Mirrors& mirrors);

}  // namespace shoal::jobs
