#pragma once

#include "copy/splitter.h"
#include "executor/context.h"

namespace shoal::executor {

// Has the home shard read the keys that depend on the session's DateStyle or time zone, and lets
// their rows go on. It takes another connection, as the session's own are busy with the COPY.
Task<> settle_doubts(Context& context, const copy::Layout& layout, copy::Splitter& splitter);

}  // namespace shoal::executor
