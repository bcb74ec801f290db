#pragma once

#include "mirror/follower.h"

namespace shoal::mirror {

// Compares the plan's parts on their two shards, as of one point of the stream. Throws XX001 if
// rows differ, and go on differing at later points.
void verify_parts(const Crew& crew, const MirrorPlan& plan, Follower& follower);

}  // namespace shoal::mirror
