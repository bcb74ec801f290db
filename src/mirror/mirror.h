#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "mirror/crew.h"
#include "mirror/meter.h"

namespace shoal::mirror {

// Keeps other shards' spare rows equal to the rows that one shard owns: the legs in shoal.leg that
// have this mirror's id and start there. All of its state is on the shards, so another router can
// go on with it. For one thread at a time. Failures throw Error, also those of its own threads.
class Mirror {
 public:
  // Its threads end with it, or when `crew` is told to stop. It connects when first used.
  Mirror(const Crew& crew, std::int64_t id, ShardId from);
  ~Mirror();

  // The copy is complete, and the slot has every change since.
  bool is_intact();
  // Roughly what `copy` will pass through its meter.
  std::int64_t estimate_bytes();
  // Starts afresh, with a new slot, and replaces the rows of the legs' `to_copy` keys, if any.
  void copy(Meter& meter);

  // Applies changes in the background from here on.
  void follow();
  // Bytes of WAL that have yet to be looked at.
  std::int64_t lag();
  // Waits until all that has committed on the shard is durable on the others. False if time ran
  // out.
  bool drain(metastore::Duration limit);
  // Compares the rows of the `to_copy` keys while writes go on. XX001 names those that differ.
  void verify();

 private:
  struct State;
  State& state();

  const Crew crew_;
  const std::int64_t id_;
  const ShardId from_;
  std::unique_ptr<State> state_;
};

// Throws the first thing on this shard that would stop a mirror of these keyspaces (an SQL array).
// Too few replication slots are 53400.
void require_mirrorable(Connection& shard, const std::string& keyspaces);

// Drops the shard's slots and publications but for those of these mirrors (an SQL array), and
// restores what only they needed.
void drop_mirrors_except(const Crew& crew, ShardId shard, const std::string& kept);

// Deletes the shard's rows of these keys (a shoal.key_set), which it does not own, in batches.
void delete_spare_rows(const Crew& crew, ShardId shard, const std::string& keyspace,
                       const std::string& keys, Meter& meter);

}  // namespace shoal::mirror
