#pragma once

#include <string>
#include <vector>

#include "transaction/participants.h"

// shoal.wait only names its job, and the router does the waiting: a statement that waited on its
// shard would hold up the very move that it waits for.
namespace shoal::transaction {

// Returns once the jobs' results serve traffic, or throws the error of one that failed.
Task<> await_jobs(Participants& participants, std::vector<std::string> jobs);

}  // namespace shoal::transaction
