#pragma once

#include <string>

#include "planner/planner.h"

namespace shoal::planner::test {

// A session on a small shop; see fixture.cpp. With four shards, the integer keys -100 to 100 lie on
// shard key mod 4, the texts 'a' to 'd' on shards 0 to 3, 'é' on 1, and the uuid kUuid on 2.
Context shop(ShardId shards = 4);
constexpr std::string_view kUuid = "00000000-0000-0000-0000-000000000002";

std::string describe(const ShardSet& shards);
// One line that says what the executor would do with the plan.
std::string describe(const Plan& plan, Values parameters);

}  // namespace shoal::planner::test
