#pragma once

#include <functional>

#include "mirror/mirror_plan.h"
#include "mirror/net_changes.h"

namespace shoal::mirror {

// Writes one table's spare rows, inside `write_spare_rows`.
class SpareWriter {
 public:
  // Gives a connection on which the rows' owner shows all that is being written here, or later.
  using Owner = std::function<Connection&()>;

  // Without care, a collision in a unique index throws.
  SpareWriter(const MirroredTable& table, Connection& target, Owner owner, bool takes_care)
      : table_(table), target_(target), owner_(std::move(owner)), takes_care_(takes_care) {}

  void apply(const NetChanges& changes);
  void insert_lines(const std::string& lines);

 private:
  using Outcomes = std::vector<const NetChanges::Outcome*>;

  std::vector<Outcomes> by_shape(const Outcomes& outcomes) const;
  Outcomes update(const Outcomes& updates);
  void remove(const Outcomes& outcomes);
  void insert_from_owner(const Tuple& row);
  void insert(Tuples rows);
  void store(Tuples rows);
  void copy_in(const std::string& lines);
  bool try_to(const std::function<bool()>& step, bool may_collide = true);

  const MirroredTable& table_;
  Connection& target_;
  const Owner owner_;
  const bool takes_care_;
};

// It waits only briefly for a lock, as a writer's `Owner` must: no server would see the deadlock.
RowConnection connect_for_spare_rows(const Crew& crew, ShardId shard);

// Runs `opening`, which must mute the transaction, and `write`, and commits. It begins again after
// a wait for a client's lock, when it also calls `on_delay`, and with care after a collision.
void write_spare_rows(
    const Crew& crew, Connection& target, const std::string& opening,
    const std::function<void(bool takes_care)>& write,
    const std::function<void()>& on_delay = [] {});

// An `opening` for rows that a later transaction makes durable.
constexpr const char* kMutedInHaste = "SET LOCAL synchronous_commit = off; SELECT shoal.mute(true)";

}  // namespace shoal::mirror
