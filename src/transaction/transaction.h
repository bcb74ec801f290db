#pragma once

#include <functional>
#include <string>
#include <vector>

#include "transaction/catalog_change.h"
#include "transaction/deadlock_watch.h"
#include "transaction/listening.h"
#include "transaction/orphans.h"
#include "transaction/participants.h"
#include "transaction/session_settings.h"

namespace shoal::transaction {

Error reaches_second_shard();

// The transaction that a client sees, over however many shards it reaches. A session has one, and
// ends each use of it with `commit`, `rollback` or `fail`.
class Transaction {
 public:
  enum class Block {
    none,      // A lone statement, which its shard commits.
    implicit,  // Several statements or shards, up to the end of the query string or the Sync.
    opened,    // By BEGIN.
  };

  Transaction(backend::Account& account, backend::Borrower& borrower, backend::ProfilePtr startup);

  Participants& participants() { return participants_; }
  SessionSettings& settings() { return settings_; }
  CatalogChange& catalog_change() { return catalog_change_; }
  Orphans& orphans() { return orphans_; }
  DeadlockWatch& deadlocks() { return deadlocks_; }
  const backend::ProfilePtr& profile() const { return settings_.state().current; }

  Block block() const { return block_; }
  bool failed() const { return failed_; }
  char status() const;
  // Nothing has happened that a fresh start would not repeat.
  bool untouched() const;
  // Rises whenever a transaction ends, and with it its portals.
  std::uint64_t serial() const { return serial_; }
  // Rises at each savepoint, too.
  std::uint64_t moment() const { return moment_; }

  void open_implicit();
  // For a lone read in several steps, which are to share one snapshot.
  void open_repeatable();
  Task<> begin(const std::string& modes, const std::string& isolation);
  // Call once `origin` has run SET TRANSACTION.
  Task<> read_modes(Participant& origin);
  bool is_serializable() const { return isolation() == "serializable"; }
  bool is_read_committed() const { return isolation().starts_with("read "); }
  bool is_read_only_block() const;
  // Call before a statement uses sharded or home tables. Throws if SERIALIZABLE forbids it there.
  void use_rows_of(const ShardSet& shards);
  // Likewise, if it reads only reference tables.
  Task<> use_copies_of(ShardId shard);
  // A REPEATABLE READ block takes its snapshots on all shards at once, as a shard that was first
  // reached later would show later commits. Call before anything that would take one.
  bool needs_cut() const;
  Task<> take_cut();
  bool has_cut() const { return has_cut_; }
  // Call after errands. Under SERIALIZABLE they may check rows on other shards, but not change any.
  Task<> check_errands();

  Task<> savepoint(const std::string& name);
  Task<> release_savepoint(const std::string& name);
  Task<> rollback_to(const std::string& name);
  bool has_savepoints() const { return !savepoints_.empty(); }

  // Whatever the outcome, the transaction is over.
  Task<> commit(bool chain = false);
  Task<> rollback(bool chain = false);
  // Call after any error. An opened block stays, failed.
  Task<> fail();

  Listening& listening() { return listening_; }
  const std::vector<std::string>& temporary_relations() const { return temporary_relations_; }
  Task<> find_temporary_relations();
  // Closes the pinned connections, and goes back to the start-up settings.
  Task<> discard_all();
  // A pinned connection is gone: the session cannot go on as the client believes it to be.
  bool lost_state() const { return lost_state_; }

  std::vector<std::string> jobs_to_await;  // After the commit.
  std::string notices;                     // Whole messages from the commit, for the client.
  // Called when a rollback has dropped the cursors and portals that were opened since a moment.
  std::function<void(std::uint64_t)> on_undo;

 private:
  struct Savepoint {
    std::string name;
    std::size_t journal_size;  // With its own entry.
    SessionSettings::State settings;
    std::uint64_t moment;
    ShardSet notifiers;
    Orphans orphans;
  };

  std::vector<Savepoint>::iterator find_savepoint(const std::string& name);
  const std::string& isolation() const;
  Task<> await_own_jobs();
  Task<> commit_work();
  Task<> undo_work();
  Task<> settle();
  Task<> release_connections();
  void end(bool chain);

  backend::Account& account_;
  backend::Borrower& borrower_;
  Participants participants_;
  SessionSettings settings_;
  CatalogChange catalog_change_;
  DeadlockWatch deadlocks_{participants_, borrower_};
  Listening listening_{account_, borrower_, participants_};
  Orphans orphans_;
  Block block_ = Block::none;
  bool failed_ = false, lost_state_ = false, has_cut_ = false;
  std::string modes_;
  std::string isolation_;  // Empty: the session's default.
  std::vector<Savepoint> savepoints_;
  std::vector<std::string> temporary_relations_;
  std::uint64_t serial_ = 0;
  std::uint64_t moment_ = 0, first_moment_ = 0;
};

}  // namespace shoal::transaction
