#include "jobs/shards.h"

#include <fmt/format.h>

#include "auth/scram.h"
#include "base/bytes.h"
#include "base/error.h"
#include "base/text.h"
#include "metastore/recovery.h"

namespace shoal::jobs {
namespace {

std::int64_t random_mark() {
  return load_big<std::int64_t>(auth::random_bytes(8).data());
}

ShardSet without(ShardSet shards, std::optional<ShardId> unwanted) {
  shards.erase(std::ranges::remove(shards, unwanted).begin(), shards.end());
  return shards;
}

// What is prepared keeps its locks until recovery comes, and clients may be waiting for those. So a
// commit does not heed a stop, and has a time limit instead.
class Uninterrupted {
 public:
  Uninterrupted(Shards& shards, const ShardSet& members) : stop_(shards.crew().stop()) {
    for (const ShardId shard : members) connections_.push_back(&shards[shard]);
    for (Connection* connection : connections_) connection->set_limits(kLimit, {});
  }
  Uninterrupted(const Uninterrupted&) = delete;
  ~Uninterrupted() {
    for (Connection* connection : connections_) connection->set_limits(mirror::kNoTimeout, stop_);
  }

 private:
  static constexpr metastore::Duration kLimit{5000};

  std::stop_token stop_;
  std::vector<Connection*> connections_;
};

// Recovery may have come first, or be at it.
void finish_prepared(Connection& shard, const std::string& command) {
  try {
    shard.run(command);
  } catch (const Error& error) {
    if (error.sqlstate() == "55000") throw Error("55006", error.what());
    if (error.sqlstate() != "42704") throw;
  }
}

}  // namespace

void Shards::connect(const ShardSet& shards) {
  ShardSet missing;
  for (const ShardId shard : shards)
    if (!links_.contains(shard)) missing.push_back(shard);
  std::mutex mutex;
  together(missing, [&](ShardId shard) {
    Link opened{crew_.connect(shard), std::to_string(random_mark() | 1)};
    // These connections move no rows, and what they run relies on triggers.
    opened.connection.run("RESET session_replication_role; RESET shoal.moving");
    const std::scoped_lock lock(mutex);
    links_.emplace(shard, std::move(opened));
  });
}

Connection& Shards::operator[](ShardId shard) {
  connect({shard});
  return links_.at(shard).connection;
}

void Shards::on_each(const ShardSet& shards,
                     const std::function<void(Connection&, ShardId)>& work) {
  connect(shards);
  if (shards.size() == 1) return work((*this)[shards.front()], shards.front());
  together(shards, [&](ShardId shard) { work(links_.at(shard).connection, shard); });
}

void Shards::begin(const ShardSet& shards) {
  for (const ShardId shard : shards) {
    if (std::ranges::binary_search(begun_, shard)) continue;
    (*this)[shard].run("BEGIN");
    add_shard(begun_, shard);
  }
}

std::string Shards::mark_sql(ShardId shard, const std::string& mark) {
  return fmt::format("SELECT shoal.add_mark(secret, '{}', '{{{}}}', '{}') FROM shoal.cluster;",
                     links_.at(shard).tally_writer, fmt::join(without(begun_, shard), ","), mark);
}

// A failure ends the runner's term, and recovery settles what is left prepared.
void Shards::commit(ShardId decider, std::optional<ShardId> last) {
  const ShardSet others = without(begun_, decider);
  if (others.empty()) {
    begun_.clear();
    (*this)[decider].run("COMMIT");
    return;
  }
  const std::string mark = std::to_string(random_mark());
  const std::string gid =
      quote_literal(fmt::format("shoal:{}:{}{}:{}", decider,
                                last ? metastore::last_to_commit(*last) : "", mark, random_mark()));
  const Uninterrupted uninterrupted(*this, begun_);
  try {
    on_each(begun_, [&](Connection& connection, ShardId shard) {
      connection.run(mark_sql(shard, mark) +
                     (shard == decider
                          ? fmt::format("SELECT shoal.decide(secret, {}) FROM shoal.cluster", gid)
                          : "PREPARE TRANSACTION " + gid));
    });
  } catch (const Error&) {
    on_each(others, [&](Connection& connection, ShardId) {
      try {
        connection.run("ROLLBACK PREPARED " + gid);
      } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it has not prepared, or is away
      }
    });
    throw;
  }
  begun_.clear();
  (*this)[decider].run("COMMIT");
  const auto finish = [&](Connection& connection, ShardId) {
    finish_prepared(connection, "COMMIT PREPARED " + gid);
  };
  on_each(without(others, last), finish);
  if (last) on_each({*last}, finish);
}

void Shards::commit_apart() {
  on_each(std::exchange(begun_, {}), [](Connection& shard, ShardId) { shard.run("COMMIT"); });
}

void Shards::roll_back() {
  on_each(std::exchange(begun_, {}), [](Connection& shard, ShardId) { shard.run("ROLLBACK"); });
}

}  // namespace shoal::jobs
