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
  if (!pass_) pass_.emplace(co_await account_.gate().enter(borrower_));
  auto found = held_.find(shard);
  if (found == held_.end()) {
    const auto snapshot = catalog();
    auto lease = co_await account_.borrow(
        borrower_, snapshot->shards.at(shard),
        {profile, defined_, uses_sequences ? std::optional(sequence_user_) : std::nullopt});
    found = held_.emplace(shard, Participant{std::move(lease)}).first;
  }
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
  return kHomeShard;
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
  clock.keeper.reset();
  clock.time.clear();
  return lost;
}

}  // namespace shoal::transaction
