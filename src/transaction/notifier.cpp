#include "transaction/notifier.h"

#include <algorithm>

namespace shoal::transaction {

// The first such shard decides unless another is seen to notify, so it needs no trace.
void expect_notify(Participants& participants, Participant& member) {
  if (!member.begun) return;
  if (std::ranges::any_of(participants.begun(&member), &Participant::must_decide)) {
    member.connection->send_quietly(backend::NotifyTrace::kStart);
  } else {
    member.must_decide = true;
  }
}

ShardSet notifiers(const Participants& participants) {
  ShardSet shards;
  for (const auto& [shard, member] : participants.held()) {
    if (member.connection->notify_trace.notified) shards.push_back(shard);
  }
  return shards;
}

void restore_notifiers(Participants& participants, const ShardSet& shards) {
  for (auto& [shard, member] : participants.held())
    member.connection->notify_trace.notified = std::ranges::count(shards, shard) > 0;
}

void choose_decider(Participants& participants, bool has_temporary_tables) {
  const bool seen = !notifiers(participants).empty();
  for (auto& [shard, member] : participants.held()) {
    member.must_decide |= shard == kHomeShard && has_temporary_tables;
    if (seen) member.must_decide = member.connection->notify_trace.notified;
  }
}

}  // namespace shoal::transaction
