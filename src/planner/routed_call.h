#pragma once

#include "planner/footprint.h"

// Calls of functions that use sharded tables.
namespace shoal::planner {

// The function's effects, without those that routing `call` takes care of. Notes in `footprint`
// that the call is routed, or why it is refused. `call` is null for an operator.
catalog::Effects effects_of_call(std::string_view name, const catalog::Function& function,
                                 const sql::Expr* call, Footprint& footprint);

inline Error cannot_fire_once() {
  return unsupported(
      "cannot run a statement trigger, or code that changes shard keys, in a statement that spans "
      "shards",
      "Restrict the statement to one shard key value.");
}

}  // namespace shoal::planner
