#include "transaction/participants.h"

#include <algorithm>

#include "backend/reserved_settings.h"

namespace shoal::transaction {
namespace {

// Adds up only now and then, which keeps a long journal cheap.
void require_room_in_journal(const std::vector<std::string>& journal, std::string_view sql) {
  constexpr std::size_t kMostBytes = 256 << 20, kBytesPerEntry = 256;
  if (journal.size() % 1024 != 1023 && sql.size() < 64 * 1024) return;
  std::size_t bytes = sql.size();
  for (const std::string& entry : journal) bytes += kBytesPerEntry + entry.size();
  if (bytes <= kMostBytes) return;
  throw Error("54000", "cannot keep more than 256 MB of savepoints and settings in a transaction")
      .hint("Release savepoints, or commit more often.");
}

Error missed_snapshot() {
  return Error("40001", "could not serialize access to a shard that was down at the start")
      .hint("Run the transaction again.");
}

}  // namespace

Task<std::optional<Error>> await_answers(const Group& group, std::string* notices) {
  std::optional<Error> first;
  for (const Participant* member : group) {
    auto failure = co_await failure_of(member->connection->result(notices));
    if (!failure) continue;
    if (failure->get('W').starts_with("PL/pgSQL function shoal.")) failure->erase('W');
    co_await member->connection->settle(std::chrono::seconds(1));
    if (!first) first = std::move(failure);
  }
  co_return first;
}

Task<> run_on(const Group& group, std::string_view sql) {
  for (const Participant* member : group) member->connection->send_query(sql);
  if (auto failure = co_await await_answers(group)) throw std::move(*failure);
}

Task<Participant*> Participants::join(ShardId shard, bool uses_sequences) {
  uses_sequences = uses_sequences && shard == kHomeShard;
  auto found = held_.find(shard);
  for (backend::Outage outage(cluster(), borrower_, shard, profile->router.statement_timeout);
       found == held_.end();) {
    if (std::ranges::count(left_out, shard) != 0) throw missed_snapshot();
    backend::ReplicaPtr replica;
    if (replicas.is_open()) replica = co_await replicas.choose(shard);
    if (!replica && cluster().is_down(shard)) co_await hold(outage);
    if (!pass_) pass_.emplace(co_await account_.gate().enter(borrower_));
    const auto snapshot = catalog();
    std::optional<Error> failure;
    try {
      auto lease = co_await account_.borrow(
          borrower_, snapshot->shards.at(shard),
          {profile, defined_, uses_sequences ? std::optional(sequence_user_) : std::nullopt,
           replica.get()});
      found = held_.emplace(shard, Participant{std::move(lease)}).first;
      found->second.is_replica = replica != nullptr;
    } catch (Error& error) {
      if (replica) throw;
      failure = std::move(error);
    }
    if (failure) co_await outage.pause_after(std::move(*failure));
  }
  if (!pass_) pass_.emplace(co_await account_.gate().enter(borrower_));
  Participant& member = found->second;
  backend::Connection& connection = *member.connection;
  if (!std::exchange(member.active, true) && connection.profile != profile &&
      !(has_unknown_settings && member.pinned_for_good && shard == kHomeShard)) {
    co_await apply_settings(connection, profile->settings);
    connection.profile = profile;
  }
  if (!begin_sql.empty() && !std::exchange(member.begun, true)) {
    connection.send_quietly(begin_sql);
    for (const auto& sql : journal) connection.send_quietly(sql);
  }
  if (uses_sequences) claim_sequences(connection);
  co_return &member;
}

// It gives up its place in the pool meanwhile, so that statements for other shards do not queue.
Task<> Participants::hold(backend::Outage& outage) {
  const bool has_connections = pass_ && !(held_.empty() && set_aside_.empty());
  const backend::Limits& limits = cluster().limits();
  if (has_connections && account_.held_transactions >= limits.share_of(limits.pool_size)) {
    throw Error("08001", "could not wait for a shard's primary: too many transactions do already")
        .hint("Run the transaction again.");
  }
  pass_.reset();
  account_.held_transactions += has_connections ? 1 : 0;
  auto failure = co_await failure_of(outage.await_end());
  account_.held_transactions -= has_connections ? 1 : 0;
  if (has_connections) pass_.emplace(account_.gate().come_back());
  if (failure) throw std::move(*failure);
}

bool Participants::lacks_primary(const ShardSet& shards) const {
  return std::ranges::any_of(shards, [this](ShardId shard) { return cluster().is_down(shard); });
}

Task<> Participants::await_primaries(const ShardSet& shards) {
  for (const ShardId shard : shards) {
    if (held_.contains(shard) || !cluster().is_down(shard)) continue;
    backend::Outage outage(cluster(), borrower_, shard, profile->router.statement_timeout);
    co_await hold(outage);
  }
}

void Participants::begin_replica_read(std::int64_t catalog_version) {
  held_.swap(set_aside_);
  replicas.open(catalog_version);
}

Task<> Participants::end_replica_read(bool has_failed) {
  Group open;
  for (auto& [shard, member] : held_) {
    if (has_failed) co_await member.connection->settle(kPatienceAfterError);
    if (member.begun || member.connection->status() != 'I') open.push_back(&member);
  }
  co_await failure_of(run_on(open, "ROLLBACK"));
  stall_report.reset();
  for (auto& [shard, member] : held_) {
    member.connection->editor = nullptr;
    for (const auto& name : defined_) member.connection->note_setting(name);
  }
  held_.clear();
  held_.swap(set_aside_);
  clock.keeper.reset();
  replicas.close();
}

// currval must not give another client's value, nor one that this client has since replaced on
// another connection.
void Participants::claim_sequences(backend::Connection& home) {
  if (sequence_user_ != 0 && home.sequence_user == sequence_user_) return;
  forgot_currvals_ |= sequence_user_ != 0;
  if (home.sequence_user != 0) home.send_quietly("DISCARD SEQUENCES");
  home.sequence_user = sequence_user_ = cluster().unique_number();
}

void Participants::discard_sequences() {
  sequence_user_ = 0;
  forgot_currvals_ = false;
}

Task<Group> Participants::join_all(ShardSet shards) {
  Group group;
  for (const ShardId shard : shards) group.push_back(co_await join(shard));
  co_return group;
}

ShardId Participants::anchor() const {
  if (serial_shard) return *serial_shard;
  for (const auto& [shard, member] : held_) {
    if (member.has_snapshot || (shard == kHomeShard && member.pinned_for_good)) return shard;
  }
  return home_or_stand_in();
}

ShardId Participants::home_or_stand_in() const {
  if (held_.contains(kHomeShard) || own_catalog || has_unknown_settings) return kHomeShard;
  if (left_out.empty()) return cluster().home_or_stand_in();
  const auto with_snapshot = held_.begin();
  return with_snapshot == held_.end() ? kHomeShard : with_snapshot->first;
}

Group Participants::begun(const Participant* except) {
  Group group;
  for (auto& [shard, member] : held_) {
    if (member.begun && &member != except) group.push_back(&member);
  }
  return group;
}

Task<> Participants::run_everywhere(std::string sql, const Participant* except) {
  if (begin_sql.empty()) co_return;
  require_room_in_journal(journal, sql);
  co_await run_on(begun(except), sql);
  journal.push_back(std::move(sql));
}

void Participants::will_define(std::span<const std::string> names) {
  for (const auto& name : names) {
    backend::refuse_reserved_setting(name);
    if ((backend::is_custom_setting(name) || name == backend::kTempBuffers) &&
        std::ranges::find(defined_, name) == defined_.end()) {
      defined_.push_back(name);
    }
  }
}

void Participants::cancel(const std::shared_ptr<void>& until_done) {
  for (auto& [shard, member] : held_) {
    if (member.connection->busy() && !member.prepared) member.connection->cancel(until_done);
  }
}

void Participants::close_pinned() {
  stall_report.reset();
  for (auto& [shard, member] : held_) member.connection.discard();
  held_.clear();
}

bool Participants::release() {
  stall_report.reset();
  bool lost = false;
  for (auto at = held_.begin(); at != held_.end();) {
    Participant& member = at->second;
    backend::Connection& connection = *member.connection;
    connection.editor = nullptr;
    if (member.active) {
      for (const auto& name : defined_) connection.note_setting(name);
    }
    const bool pinned = member.pinned || member.pinned_for_good;
    if (!member.kept_waves.empty()) {
      member.connection.discard();  // It could not let them go.
    } else if (pinned && !connection.broken()) {
      member = {std::move(member.connection), member.pinned, member.pinned_for_good};
      ++at;
      continue;
    }
    lost = lost || pinned;
    at = held_.erase(at);
  }
  pass_.reset();
  defined_.clear();
  journal.clear();
  begin_sql.clear();
  own_catalog = nullptr;
  borrower_.awaited_jobs.clear();
  leave_gates();
  pins_epoch = false;
  if (!borrower_.is_in_statement) borrower_.epoch.reset();
  serial_shard.reset();
  left_out.clear();
  clock.keeper.reset();
  clock.time.clear();
  return lost;
}

}  // namespace shoal::transaction
