#pragma once

#include "metastore/entrance.h"

namespace shoal::metastore {

// Brings every shard of an older cluster to this release's format, or finishes an upgrade that was
// cut short. Any number of routers may call at once. A current cluster is left alone, and only its
// home shard need be up.
void upgrade(Entrance& entrance);

}  // namespace shoal::metastore
