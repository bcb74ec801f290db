#pragma once

#include "gather/plan.h"

namespace shoal::gather {

// Throws 0A000 if the plan would run users' code where it lacks its rows, or too many times.
// `effects` are those of the whole statement.
void check_code(const Plan& plan, const catalog::Effects& effects, const catalog::Catalog& catalog);

}  // namespace shoal::gather
