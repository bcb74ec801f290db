#include "transaction/transaction.h"

#include <algorithm>

#include "base/text.h"
#include "transaction/barrier.h"
#include "transaction/commit.h"
#include "transaction/errands.h"
#include "transaction/gates.h"
#include "transaction/job_wait.h"
#include "transaction/notifier.h"
#include "transaction/pins.h"
#include "transaction/tally.h"
#include "transaction/violation.h"

namespace shoal::transaction {
namespace {

// It may hold a lock, say, which beginning again with the journal would not bring back.
bool has_acted(const Participant* member) {
  return member->wrote != Participant::Wrote::no || member->pin_may_change;
}

}  // namespace

Error reaches_second_shard() {
  return unsupported("a SERIALIZABLE transaction cannot reach a second shard",
                     "Keep it to one shard key, or use REPEATABLE READ.");
}

Transaction::Transaction(backend::Account& account, backend::Borrower& borrower,
                         backend::ProfilePtr startup)
    : account_(account),
      borrower_(borrower),
      participants_(account, borrower),
      settings_(account, participants_, std::move(startup)),
      catalog_change_(participants_) {}

char Transaction::status() const {
  if (block_ != Block::opened) return 'I';
  return failed_ ? 'E' : 'T';
}

bool Transaction::untouched() const {
  return block_ == Block::none && std::ranges::none_of(participants_.held(), [](const auto& held) {
           return held.second.active || held.second.pinned_for_good;
         });
}

void Transaction::open_implicit() {
  if (block_ != Block::none) return;
  block_ = Block::implicit;
  participants_.begin_sql = "BEGIN";
}

void Transaction::open_repeatable() {
  if (block_ != Block::none || is_serializable()) return;
  open_implicit();
  isolation_ = "repeatable read";
  participants_.begin_sql += " ISOLATION LEVEL " + isolation_;
}

Task<> Transaction::begin(const std::string& modes, const std::string& isolation) {
  open_implicit();
  if (!modes.empty()) co_await participants_.run_everywhere("SET TRANSACTION " + modes);
  block_ = Block::opened;
  if (!modes.empty()) modes_ += (modes_.empty() ? "" : ", ") + modes;
  if (!isolation.empty()) isolation_ = isolation;
}

Task<> Transaction::read_modes(Participant& origin) {
  if (has_savepoints()) co_return;  // Such a change ends with its savepoint.
  const std::vector<std::string> names{"transaction_isolation", "transaction_read_only",
                                       "transaction_deferrable"};
  backend::Settings shown;
  co_await show_settings(*origin.connection, names, shown);
  isolation_ = shown.at(names[0]).value_or("");
  modes_ = shown.at(names[1]) == "on" ? "READ ONLY, " : "READ WRITE, ";
  modes_ += shown.at(names[2]) == "on" ? "DEFERRABLE" : "NOT DEFERRABLE";
}

const std::string& Transaction::isolation() const {
  return isolation_.empty() ? participants_.profile->isolation : isolation_;
}

bool Transaction::is_read_only_block() const {
  if (block_ != Block::opened) return false;
  const std::size_t only = modes_.rfind("READ ONLY"), write = modes_.rfind("READ WRITE");
  if (only != modes_.npos) return write == modes_.npos || write < only;
  return write == modes_.npos &&
         participants_.profile->get("default_transaction_read_only") == "on";
}

void Transaction::use_rows_of(const ShardSet& shards) {
  if (!is_serializable()) return;
  if (shards.size() > 1 || participants_.serial_shard.value_or(shards.front()) != shards.front())
    throw reaches_second_shard();
  participants_.serial_shard = shards.front();
}

// The shard that the transaction turns to later must show the same copies.
Task<> Transaction::use_copies_of(ShardId shard) {
  if (!is_serializable() || has_cut_) co_return;
  if (participants_.serial_shard || block_ == Block::none) co_return use_rows_of({shard});
  co_await take_cut();
}

bool Transaction::needs_cut() const {
  return block_ != Block::none && !has_cut_ && !failed_ && isolation() == "repeatable read";
}

Task<> Transaction::take_cut() {
  const ShardSet everyone = participants_.catalog()->all_shards();
  ShardSet shards = account_.cluster().living(everyone);
  // A switch concerns every shard.
  if (shards.empty() || participants_.catalog()->has_gates) shards = everyone;
  for (const ShardId shard : everyone) {
    if (std::ranges::count(shards, shard) != 0) continue;
    if (participants_.held().contains(shard)) {
      shards.insert(std::ranges::upper_bound(shards, shard), shard);
    } else {
      participants_.left_out.push_back(shard);
    }
  }
  CutAttempts attempts(account_, borrower_);
  for (bool has_failed = false; !has_cut_; has_failed = true) {
    const Group all = co_await participants_.join_all(shards);
    co_await lock_all_waves(participants_, participants_.catalog());
    // Only now, or a switch that has the gate would wait at the barrier until that falls.
    if (has_failed) co_await attempts.next();
    std::vector<backend::Connection*> connections;
    for (Participant* member : all) {
      member->has_snapshot = true;
      connections.push_back(&*member->connection);
    }
    const bool has_one_try = all.size() > 1 && std::ranges::any_of(all, has_acted);
    if (has_one_try) co_await attempts.await_calm();
    has_cut_ = co_await tallies_agree(connections);
    if (has_cut_) break;
    if (has_one_try) {
      throw Error("40001", "could not serialize access due to a concurrent commit across shards")
          .hint("Run the transaction again.");
    }
    co_await run_on(all, "ROLLBACK");
    for (Participant* member : all) member->begun = false;
    participants_.leave_gates();
  }
}

// A check locks the rows that it relies on until the commit. A write could complete a cycle of
// which no one shard sees enough.
Task<> Transaction::check_errands() {
  if (!is_serializable()) co_return;
  for (const Participant* member : participants_.begun()) {
    if (member->connection->shard() == participants_.serial_shard) continue;
    const Rows answer = co_await member->connection->query("SELECT shoal.has_written_tables()");
    if (answer.at(0).at(0) == "t") throw reaches_second_shard();
  }
}

std::vector<Transaction::Savepoint>::iterator Transaction::find_savepoint(const std::string& name) {
  const auto found =
      std::ranges::find(savepoints_.rbegin(), savepoints_.rend(), name, &Savepoint::name);
  if (found == savepoints_.rend())
    throw Error("3B001", "savepoint \"" + name + "\" does not exist");
  return found.base() - 1;
}

Task<> Transaction::savepoint(const std::string& name) {
  // A snapshot outlasts a rollback to the savepoint, and so must what holds its keys still.
  if (!is_read_committed()) {
    participants_.pins_epoch = true;
    co_await lock_all_waves_before_savepoint(participants_);
  }
  co_await participants_.run_everywhere("SAVEPOINT " + quote_name(name));
  savepoints_.push_back({name, participants_.journal.size(), settings_.state(), ++moment_,
                         notifiers(participants_), orphans_});
}

Task<> Transaction::release_savepoint(const std::string& name) {
  const auto found = find_savepoint(name);
  auto& journal = participants_.journal;
  const bool holds_only_savepoints = journal.size() - found->journal_size + 1 ==
                                     static_cast<std::size_t>(savepoints_.end() - found);
  co_await participants_.run_everywhere("RELEASE " + quote_name(name));
  if (holds_only_savepoints) journal.resize(found->journal_size - 1);
  savepoints_.erase(found, savepoints_.end());
}

Task<> Transaction::rollback_to(const std::string& name) {
  const auto found = find_savepoint(name);
  co_await run_on(participants_.begun(), "ROLLBACK TO " + quote_name(name));
  participants_.journal.resize(found->journal_size);
  settings_.restore(found->settings);
  restore_notifiers(participants_, found->notifiers);
  orphans_.hear(participants_);  // Drops a failed statement's news.
  orphans_ = found->orphans;
  savepoints_.erase(found + 1, savepoints_.end());
  catalog_change_.rolled_back_to_savepoint();
  participants_.leave_gates();
  failed_ = false;
  on_undo(savepoints_.back().moment);
  const auto home = participants_.held().find(kHomeShard);
  if (home != participants_.held().end() && home->second.pin_may_change) {
    co_await find_temporary_relations();
  }
}

Task<> Transaction::commit_work() {
  co_await finish_deferred_errands(participants_, notices);
  if (orphans_.misled_code) throw misled_by_orphan();
  orphans_.hear(participants_);
  if (orphans_.are_unchecked) co_await catalog_change_.before_statement(participants_.catalog());
  if (catalog_change_.pending()) co_await catalog_change_.before_commit();
  if (block_ == Block::none) co_return;
  choose_decider(participants_, !temporary_relations_.empty());
  co_await commit_everywhere(participants_, settings_.before_prepare(), notices);
}

Task<> Transaction::commit(bool chain) {
  borrower_.is_committing = true;
  auto failure = co_await failure_of(commit_work());
  borrower_.is_committing = false;
  if (failure) {
    co_await explain_violation(participants_, *failure);
    co_await rollback();
    throw std::move(*failure);
  }
  // The commit stands whatever happens from here on.
  if (settings_.changed() && co_await failure_of(settings_.after_commit())) {
    lost_state_ = true;
    co_await settle();
  }
  co_await release_connections();
  if (catalog_change_.pending()) {
    listening_.withdraw();  // Or the session would wait for itself.
    co_await catalog_change_.after_commit();
  }
  if (jobs_to_await.empty()) co_return end(chain);
  failure = co_await failure_of(await_own_jobs());
  co_await settle();
  co_await release_connections();
  end(chain);
  if (failure)
    throw std::move(failure->set('W', "waiting for a job, after the transaction committed"));
}

Task<> Transaction::await_own_jobs() {
  borrower_.epoch.reset();
  return await_jobs(participants_, std::exchange(jobs_to_await, {}));
}

Task<> Transaction::settle() {
  for (auto& [shard, member] : participants_.held()) {
    co_await member.connection->settle(kPatienceAfterError);
  }
}

Task<> Transaction::undo_work() {
  co_await settle();
  Group open;
  for (auto& [shard, member] : participants_.held()) {
    if (member.begun || member.connection->status() != 'I') open.push_back(&member);
  }
  // A connection that cannot roll back is closed, which does the same.
  co_await failure_of(run_on(open, "ROLLBACK"));
  settings_.after_rollback();
  on_undo(first_moment_);
  co_await release_connections();
  catalog_change_.forget();
}

Task<> Transaction::rollback(bool chain) {
  co_await undo_work();
  end(chain);
}

Task<> Transaction::fail() {
  if (block_ != Block::opened) co_return co_await rollback();
  failed_ = true;
  // With no savepoint to go back to, PostgreSQL drops a failed transaction's locks at once.
  if (savepoints_.empty()) co_return co_await undo_work();
  co_await settle();
  // Otherwise it drops those taken since the last one, which only the shard that failed has done.
  const Group begun = participants_.begun();
  if (begun.size() < 2) co_return;
  co_await failure_of(run_on(begun, "ROLLBACK TO " + quote_name(savepoints_.back().name)));
}

Task<> Transaction::release_connections() {
  for (auto& [shard, member] : participants_.held()) {
    member.connection->notify_trace = {};
    if (!member.kept_waves.empty()) co_await let_waves_go(member);
    if (!member.pin_may_change || member.connection->broken()) continue;
    member.connection->used_temporary_tables |= member.wrote != Participant::Wrote::no;
    member.pinned = true;  // Unless it is known not to be.
    try {
      auto state = co_await find_held_state(*member.connection);
      member.pinned = state.any;
      if (shard == kHomeShard) temporary_relations_ = std::move(state.temporary_relations);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): it stays pinned
    }
    co_await member.connection->settle(kPatienceAfterError);
  }
  if (participants_.release()) lost_state_ = true;
}

void Transaction::end(bool chain) {
  ++serial_;
  participants_.replicas.end_transaction();
  first_moment_ = ++moment_;
  catalog_change_.forget();
  savepoints_.clear();
  jobs_to_await.clear();
  orphans_ = {};
  failed_ = has_cut_ = false;
  block_ = chain ? Block::opened : Block::none;
  if (chain) {
    participants_.begin_sql = "BEGIN " + modes_;
    if (!isolation_.empty()) participants_.begin_sql += " ISOLATION LEVEL " + isolation_;
  } else {
    modes_.clear();
    isolation_.clear();
  }
}

Task<> Transaction::find_temporary_relations() {
  Participant* home = co_await participants_.join(kHomeShard);
  temporary_relations_ = (co_await find_held_state(*home->connection)).temporary_relations;
}

Task<> Transaction::discard_all() {
  // Closing alone would let go of locks only some time after the client is answered.
  for (auto& [shard, member] : participants_.held()) {
    co_await run_on({&member}, "DISCARD ALL");
  }
  participants_.close_pinned();
  participants_.discard_sequences();
  participants_.has_unknown_settings = false;
  temporary_relations_.clear();
  settings_.discard_all();
}

}  // namespace shoal::transaction
