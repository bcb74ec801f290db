#pragma once

#include "executor/context.h"

namespace shoal::frontend {

// Ends a statement, in either protocol, with CommandComplete or what stands in for it.
void send_outcome(executor::Context& context, const executor::Outcome& outcome);

}  // namespace shoal::frontend
