#include "gather/code.h"

#include <algorithm>

#include "planner/routed_call.h"

namespace shoal::gather {

void check_code(const Plan& plan, const catalog::Effects& effects,
                const catalog::Catalog& catalog) {
  if (effects.fires_once) throw planner::cannot_fire_once();
  if (!effects.calls_routed) return;
  const std::string finish = plan.finish.fill([](std::size_t) { return "SELECT"; });
  const bool has_steps =
      std::ranges::any_of(plan.inputs, [](const Input& input) { return input.step.has_value(); });
  if (effects.writes || has_steps || catalog::calls_sharded_function(finish, catalog)) {
    throw unsupported("cannot run a routed function in this statement, which spans shards",
                      "Give it a literal or a parameter in a statement on that key's rows only, or "
                      "a table's shard key in a plain SELECT from that table.");
  }
}

}  // namespace shoal::gather
