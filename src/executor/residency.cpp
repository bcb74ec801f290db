#include "executor/residency.h"

#include <fmt/core.h>

#include <algorithm>

namespace shoal::executor {

void forbid_spills(Context& context, const Portal& portal, transaction::Participant& member,
                   bool stays_open) {
  if (!portal.plan().effects.uses_geo) return;
  const std::size_t kilobytes = context.transaction.profile()->router.gather_limit / 1024;
  member.connection->send_quietly(fmt::format("SELECT shoal.forbid_spills({}, {})",
                                              std::min<std::size_t>(kilobytes, INT32_MAX),
                                              stays_open));
  context.running.without_spills.push_back(member.connection->shard());
}

void allow_spills(Context& context) {
  const ShardSet shards = std::exchange(context.running.without_spills, {});
  if (shards.empty()) return;
  for (const transaction::Participant* member : context.participants().begun()) {
    if (std::ranges::find(shards, member->connection->shard()) != shards.end())
      member->connection->send_quietly("SELECT shoal.allow_spills()");
  }
}

void explain_spill(const Error& error, const Context& context, const planner::Plan& plan) {
  if (!plan.effects.uses_geo || error.sqlstate() != "53400" ||
      context.running.without_spills.empty() || !error.get('R').starts_with("FileWrite"))
    return;
  throw Error("54000", "cannot write rows of a geo keyspace to another shard's temporary files")
      .hint(fmt::format("Leave more to the shards, or raise {}, which also bounds this memory.",
                        backend::kGatherLimit));
}

}  // namespace shoal::executor
