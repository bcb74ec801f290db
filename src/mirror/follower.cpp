#include "mirror/follower.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "mirror/applier.h"

namespace shoal::mirror {
namespace {

using changes::Lsn;
using metastore::Clock;

// Larger batches cost less for each row, and lengthen the drain that a switch waits for.
constexpr metastore::Duration kBatchDelay{20};
constexpr std::size_t kBatchBytes = 4 << 20;
constexpr std::size_t kBatchChanges = 10'000;
constexpr metastore::Duration kConfirmationInterval{200};

// `places` are in ascending order.
void erase_places(auto& items, const ColumnNumbers& places) {
  for (auto place = places.rbegin(); place != places.rend(); ++place) {
    if (*place < items.size()) items.erase(items.begin() + static_cast<std::ptrdiff_t>(*place));
  }
}

}  // namespace

// PostgreSQL 15 flushes a message only with a commit.
Lsn hurry_followers(Connection& shard) {
  return changes::parse_lsn(
      shard.value("SELECT pg_logical_emit_message(true, shoal.message_prefix(), 'hurry'), "
                  "set_config('synchronous_commit', 'local', true)"));
}

// The thread's own state.
class Follower::Reading {
 public:
  Reading(Follower& shared, const Crew& crew, const MirrorPlan& plan)
      : shared_(shared),
        crew_(crew),
        plan_(plan),
        stream_(open_stream(crew, plan.from)),
        applier_(crew, plan, [this] { confirm_when_due(); }) {
    for (std::size_t n = 0; n < plan.tables.size(); ++n) tables_[plan.tables[n].oid] = n;
    const Rows slots =
        RowConnection(crew, plan.from)
            .query(
                "SELECT shoal.message_prefix(), confirmed_flush_lsn, shoal.free_slot(slot_name) "
                "FROM shoal.mirror_slot WHERE slot_name = $1 AND is_usable",
                {plan.name});
    if (slots.empty()) throw Error("55006", fmt::format("replication slot {} is lost", plan.name));
    prefix_ = *slots[0][0];
    received_ = changes::parse_lsn(*slots[0][1]);
    settle();
    stream_.start(plan.name, plan.name);
  }

  [[noreturn]] void run() {
    for (;;) {
      if (auto data = stream_.receive(std::min(batch_due_, confirmation_due_))) {
        message_ = std::move(*data);
        std::visit([this](auto&& event) { take(std::forward<decltype(event)>(event)); },
                   changes::decode(message_.bytes()));
      }
      if (bytes_ >= kBatchBytes || batch_.storage.size() >= kBatchChanges ||
          Clock::now() >= batch_due_) {
        settle();
      }
      confirm_when_due();
    }
  }

 private:
  void take(const changes::Begin& begin) {
    std::unique_lock lock(shared_.mutex_);
    while (begin.commit >= shared_.limit_) {
      lock.unlock();
      received_ = std::max(received_, begin.commit);
      settle();
      confirm_when_due();
      crew_.pause(metastore::Duration(2));
      lock.lock();
    }
    transaction_ = begin;
    change_ = 0;
    mutes_ = 0;
  }

  void take(const changes::Commit& commit) {
    transaction_.reset();
    advance(commit.end);
  }

  void take(const changes::Keepalive& keepalive) {
    if (!transaction_) advance(keepalive.sent);
    if (keepalive.wants_reply) confirmation_due_ = {};
  }

  void take(const changes::Note& note) {
    if (note.prefix != prefix_) return;
    if (note.content == "mute") ++mutes_;
    if (note.content == "unmute") --mutes_;
    if (note.content == "hurry") settle();
  }

  void take(changes::Relation relation) {
    const auto known = tables_.find(relation.table);
    if (known == tables_.end()) return;
    const MirroredTable& table = plan_.tables[known->second];
    ColumnNumbers& generated = generated_[relation.table] = {};
    for (std::size_t n = 0; n < relation.columns.size(); ++n) {
      if (std::ranges::count(table.generated, relation.columns[n].name) > 0) generated.push_back(n);
    }
    erase_places(relation.columns, generated);
    if (std::ranges::equal(relation.columns, table.columns, {}, &changes::Relation::Column::name,
                           &MirroredTable::Column::name) &&
        std::ranges::all_of(table.identity_columns(),
                            [&](std::size_t n) { return relation.columns[n].is_identity; })) {
      return;
    }
    applier_.abandon();
    throw Error("55006", fmt::format("{} was altered while its rows were mirrored", table.name));
  }

  void take(changes::Change&& change) {
    erase_places(change.before, generated_[change.table]);
    erase_places(change.after, generated_[change.table]);
    if (change.kind == changes::Change::kUpdate) {
      fill_unchanged(change.after, change.before);
      if (change.before.empty()) change.before = change.after;
    }
    if (add(change.table, std::move(change.before), std::move(change.after))) {
      bytes_ += message_.bytes().size();
      batch_.storage.push_back(std::move(message_));
    }
  }

  void take(const changes::Truncate& truncate) {
    for (const Oid table : truncate.tables) add(table, {}, {});
  }

  void take(changes::Ignored) {}

  bool add(Oid table, Tuple before, Tuple after) {
    const StreamPosition position{transaction_.value().commit, ++change_};
    const auto known = tables_.find(table);
    if (mutes_ > 0 || known == tables_.end()) return false;
    if (batch_.by_table.empty()) batch_due_ = Clock::now() + kBatchDelay;
    if (batch_.end.commit != position.commit) batch_.xids.push_back(transaction_->xid);
    batch_.end = position;
    bytes_ += (before.size() + after.size()) * sizeof(Cell);
    batch_.by_table[known->second].push_back({position, std::move(before), std::move(after)});
    return true;
  }

  void advance(Lsn lsn) {
    received_ = std::max(received_, lsn);
    if (batch_.by_table.empty()) settle();
  }

  // Applies all that has been received.
  void settle() {
    if (!batch_.by_table.empty()) {
      applier_.apply(batch_);
      batch_ = {};
      bytes_ = 0;
      batch_due_ = Clock::time_point::max();
    }
    durable_ = received_;
    const std::scoped_lock lock(shared_.mutex_);
    shared_.applied_ = durable_;
    shared_.changed_.notify_all();
  }

  void confirm_when_due() {
    if (Clock::now() < confirmation_due_) return;
    crew_.pause({});  // A stream that never runs dry does not look at the token.
    stream_.confirm(durable_);
    confirmation_due_ = Clock::now() + kConfirmationInterval;
  }

  Follower& shared_;
  const Crew& crew_;
  const MirrorPlan& plan_;
  changes::Stream stream_;
  Applier applier_;
  std::map<Oid, std::size_t> tables_;
  std::map<Oid, ColumnNumbers> generated_;  // Where each table's rows have such columns.
  std::string prefix_;

  metastore::CopyData message_;
  std::optional<changes::Begin> transaction_;
  std::int64_t change_ = 0;
  int mutes_ = 0;
  ChangeBatch batch_;
  std::size_t bytes_ = 0;
  Lsn received_ = 0;  // The transactions that committed before this have come whole.
  Lsn durable_ = 0;
  Clock::time_point batch_due_ = Clock::time_point::max();
  Clock::time_point confirmation_due_;
};

Follower::Follower(const Crew& crew, const MirrorPlan& plan)
    : thread_([this, crew, &plan](const std::stop_token& stop) {
        std::stop_source either;
        const auto end = [&] { either.request_stop(); };
        const std::stop_callback own(stop, end), crews(crew.stop(), end);
        try {
          const Crew own_crew = crew.until(either.get_token());
          Reading(*this, own_crew, plan).run();
        } catch (const std::exception&) {
          const std::scoped_lock lock(mutex_);
          failure_ = std::current_exception();
          changed_.notify_all();
        }
      }) {
  await_applied(1, Clock::time_point::max());
}

Lsn Follower::applied() {
  const std::scoped_lock lock(mutex_);
  if (failure_) std::rethrow_exception(failure_);
  return applied_;
}

bool Follower::await_applied(Lsn lsn, Clock::time_point deadline) {
  {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, deadline, [&] { return failure_ || applied_ >= lsn; });
  }
  return applied() >= lsn;
}

void Follower::hold_at(Lsn lsn) {
  const std::scoped_lock lock(mutex_);
  limit_ = lsn;
}

}  // namespace shoal::mirror
