#pragma once

#include <functional>
#include <map>
#include <optional>

#include "mirror/meter.h"
#include "mirror/together.h"

namespace shoal::jobs {

using metastore::Connection;
using mirror::Crew;
using mirror::is_passing;
using mirror::Meter;
using mirror::together;

inline ShardId shard_in(const std::optional<std::string>& field) {
  return static_cast<ShardId>(std::stoul(field.value()));
}

// The runner's connection to each shard, and its transaction over them.
class Shards {
 public:
  explicit Shards(Crew crew) : crew_(std::move(crew)) {}

  const Crew& crew() const { return crew_; }
  const std::string& secret() const { return crew_.membership().secret(); }
  ShardSet all() const { return crew_.catalog()->all_shards(); }
  Connection& operator[](ShardId shard);
  Connection& home() { return (*this)[kHomeShard]; }
  void on_each(const ShardSet& shards, const std::function<void(Connection&, ShardId)>& work);

  // Brings shards into the transaction.
  void begin(const ShardSet& shards);
  // In two phases, with the marks that let readers see it whole. No other shard commits after
  // `last`.
  void commit(ShardId decider = kHomeShard, std::optional<ShardId> last = {});
  // Each shard by itself, so that some may fail to.
  void commit_apart();
  void roll_back();

 private:
  struct Link {
    Connection connection;
    std::string tally_writer;
  };

  void connect(const ShardSet& shards);
  std::string mark_sql(ShardId shard, const std::string& mark);

  Crew crew_;
  std::map<ShardId, Link> links_;
  ShardSet begun_;
};

}  // namespace shoal::jobs
