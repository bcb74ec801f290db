#pragma once

#include <boost/container/small_vector.hpp>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backend/outage.h"
#include "transaction/replica_choice.h"

namespace shoal::transaction {

// A connection that a session holds, for its transaction or because state on it must last.
struct Participant {
  enum class Wrote { no, perhaps, yes };

  backend::Lease connection;
  bool pinned = false;
  bool pinned_for_good = false;  // It holds state that cannot be seen to end.

  // Of the running transaction.
  bool active = false;
  bool is_replica = false;
  bool begun = false;
  bool prepared = false;
  bool has_snapshot = false;
  bool pin_may_change = false;
  bool must_decide = false;  // It may have done something that cannot be prepared.
  bool wrote_home_table = false;
  Wrote wrote = Wrote::no;
  net::Clock::duration longest_write{};
  std::string prepared_as;  // From the moment that it is told to prepare.
  std::string kept_waves;   // Those that its session holds, as an array; see gates.h.

  void may_have_written() { wrote = std::max(wrote, Wrote::perhaps); }
};

// After one shard's error the others usually end at once, and a cancel costs their connections.
constexpr auto kPatienceAfterError = std::chrono::milliseconds(50);

using Group = boost::container::small_vector<Participant*, 8>;

// Reads each one's answer to its end, and returns the first error.
Task<std::optional<Error>> await_answers(const Group& group, std::string* notices = nullptr);
// Runs `sql` on all at once, and throws the first error.
Task<> run_on(const Group& group, std::string_view sql);

// The connections of one session. A shard joins a transaction when a statement first needs it, and
// is then brought to where the others are.
class Participants {
 public:
  Participants(backend::Account& account, backend::Borrower& borrower)
      : replicas(account, borrower), account_(account), borrower_(borrower) {}
  Participants(const Participants&) = delete;
  ~Participants() { close_pinned(); }

  backend::Account& account() const { return account_; }
  backend::Cluster& cluster() const { return account_.cluster(); }
  backend::Borrower& borrower() const { return borrower_; }
  // The transaction's own view, once it has changed the schema.
  const catalog::Snapshot& catalog() const {
    return own_catalog ? own_catalog : cluster().catalog();
  }

  Task<Participant*> join(ShardId shard, bool uses_sequences = false);
  Task<Group> join_all(ShardSet shards);
  // Waits for those that have no primary, before the statement has taken any connection.
  Task<> await_primaries(const ShardSet& shards);
  bool lacks_primary(const ShardSet& shards) const;
  // Home, unless it is down and the session has nothing there that another shard would lack.
  ShardId home_or_stand_in() const;
  // The shard for a statement that any could run.
  ShardId anchor() const;
  std::map<ShardId, Participant>& held() { return held_; }
  const std::map<ShardId, Participant>& held() const { return held_; }
  Group begun(const Participant* except = nullptr);

  // Runs `sql` on the shards in the transaction, and on each that joins later.
  Task<> run_everywhere(std::string sql, const Participant* except = nullptr);
  // Call before a statement that may define these settings.
  void will_define(std::span<const std::string> names);

  // Between these, shards join afresh, on the servers that `replicas` picks. The connections that
  // the transaction had are set aside meanwhile.
  void begin_replica_read(std::int64_t catalog_version);
  Task<> end_replica_read(bool has_failed);

  // Ends the transaction's use of the connections, and keeps those that are pinned. Says whether
  // one of those was lost.
  bool release();
  void close_pinned();
  // Call when a rollback may have let go of the gates.
  void leave_gates() {
    holds_all_waves = false;
    knows_waves_of = nullptr;
  }
  // The session has used sequences on a connection that it no longer has.
  bool forgot_currvals() const { return forgot_currvals_; }
  void discard_sequences();
  // Likewise, though the client has not asked.
  void forget_currvals() { forgot_currvals_ |= std::exchange(sequence_user_, 0) != 0; }
  // Passes a client's cancel request on. `until_done` is held until the shards have acted.
  void cancel(const std::shared_ptr<void>& until_done);

  ReplicaChoice replicas;
  backend::ProfilePtr profile;  // The settings outside the transaction.
  // Code has set something by a name that the router cannot know. Only the pinned connection to
  // home has it, so that one runs every SET itself and is never reset.
  bool has_unknown_settings = false;
  std::optional<ShardId> serial_shard;  // The one whose rows a SERIALIZABLE transaction uses.
  ShardSet left_out;                    // Down when the transaction took its snapshot.
  catalog::Snapshot own_catalog;
  bool pins_epoch = false;       // The borrower's pin outlasts the statement.
  bool holds_all_waves = false;  // See gates.h.
  catalog::Snapshot knows_waves_of;
  std::shared_ptr<void> stall_report;  // See deadlock_watch.h. It ends when connections go back.
  std::string begin_sql;               // Empty: statements commit by themselves.
  std::vector<std::string> journal;    // SET, SAVEPOINT and the like, since BEGIN.
  struct {
    std::optional<ShardId> keeper;  // The shard whose now() is the transaction's.
    std::string time;               // Empty until another shard needs it.
    // Of the running statement.
    bool in_steps = false;  // It enlists shards more than once.
    std::string statement_time;
  } clock;

 private:
  Task<> hold(backend::Outage& outage);
  void claim_sequences(backend::Connection& home);

  backend::Account& account_;
  backend::Borrower& borrower_;
  std::optional<backend::Gate::Pass> pass_;
  std::map<ShardId, Participant> held_, set_aside_;
  std::vector<std::string> defined_;
  std::uint64_t sequence_user_ = 0;
  bool forgot_currvals_ = false;
};

}  // namespace shoal::transaction
