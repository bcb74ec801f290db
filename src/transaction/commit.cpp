#include "transaction/commit.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "auth/scram.h"

namespace shoal::transaction {
namespace {

using backend::own_id;
using backend::OwnStatement;
using Wrote = Participant::Wrote;

constexpr backend::Statement kFindXid{
    "SELECT pg_catalog.pg_current_xact_id_if_assigned()", {}, own_id(OwnStatement::find_xid)};
constexpr backend::Statement kAddMark{
    "SELECT shoal.add_mark($1, $2, $3, $4)", {}, own_id(OwnStatement::add_mark)};
constexpr backend::Statement kDecide{"SELECT shoal.add_mark($1, $2, $3, $4), shoal.decide($1, $5)",
                                     {},
                                     own_id(OwnStatement::decide)};

// Well before recovery would give the transaction up.
constexpr auto kSlowPrepare = std::chrono::milliseconds(200);
constexpr std::string_view kAlreadyFinished = "42704", kBeingFinished = "55000";

std::int64_t random_number() {
  return load_big<std::int64_t>(auth::random_bytes(8).data());
}

// An UPDATE that matched nothing, say, leaves a shard with nothing to prepare.
Task<Group> find_writers(const Group& all) {
  Group writers;
  for (Participant* member : all) {
    if (member->wrote != Wrote::no) writers.push_back(member);
  }
  if (writers.size() < 2) co_return writers;
  for (const Participant* member : writers) {
    if (member->wrote == Wrote::yes) continue;
    member->connection->queue_call(kFindXid);
    member->connection->sync();
  }
  Group confirmed;
  for (Participant* member : writers) {
    if (member->wrote == Wrote::yes || (co_await member->connection->result()).rows.at(0).at(0)) {
      confirmed.push_back(member);
    }
  }
  co_return confirmed;
}

bool owns_keys(const catalog::Catalog& catalog, ShardId shard) {
  return std::ranges::any_of(catalog.keyspaces, [shard](const placement::Keyspace& keyspace) {
    return std::ranges::binary_search(keyspace.shards, shard);
  });
}

// The decider keeps its locks for one flush less than the others, so the best is the shard where
// rows are fought over. But some cannot prepare, such as home with temporary tables. A drained
// shard may be switched off for good, and would take its decisions with it.
void put_decider_first(Group& writers, const catalog::Catalog& catalog) {
  const auto will_stay = [&catalog](const Participant* member) {
    const ShardId shard = member->connection->shard();
    return shard == kHomeShard || owns_keys(catalog, shard);
  };
  auto chosen = std::ranges::find_if(writers, &Participant::must_decide);
  if (chosen == writers.end()) {
    chosen = std::ranges::find_if(writers, [&](const Participant* member) {
      return member->pin_may_change ||
             ((member->pinned || member->pinned_for_good) && will_stay(member));
    });
  }
  if (chosen == writers.end()) {
    chosen = std::ranges::max_element(writers, {}, [&](const Participant* member) {
      return std::tuple(will_stay(member), !member->wrote_home_table, member->longest_write);
    });
  }
  std::rotate(writers.begin(), chosen, chosen + 1);
}

// A failed transaction answers COMMIT and PREPARE with the tag ROLLBACK, and no error.
Task<> await_end(Participant& member, std::string& notices,
                 std::function<void()> before_wait = nullptr) {
  member.begun = false;
  backend::Connection& connection = *member.connection;
  bool rolled_back = false;
  while (connection.busy() || connection.broken()) {
    const auto message = connection.poll();
    if (!message) {
      if (before_wait) before_wait();
      co_await connection.more();
    } else if (message->type() == wire::from_server::kNotice) {
      notices += message->whole;
    } else if (message->type() == wire::from_server::kCommandComplete) {
      rolled_back = wire::Reader(message->body()).string() == "ROLLBACK";
    }
  }
  if (rolled_back) throw Error("40000", "could not commit: the transaction had failed on a shard");
}

Task<> decide(Participant& decider, std::string& notices) {
  decider.connection->queue_call({"COMMIT"});
  decider.connection->sync();
  try {
    co_await await_end(decider, notices);
  } catch (const Error& error) {
    if (!decider.connection->broken() && !error.is_fatal()) throw;
    Meters::own().doubtful_commits.add();
    throw Error("08007", "could not learn whether the transaction committed")
        .detail(error.what())
        .hint("It committed on every shard or on none. Check before you repeat it.");
  }
}

class TwoPhaseCommit {
 public:
  TwoPhaseCommit(const Participants& participants, const Group& writers, std::string& notices)
      : participants_(participants),
        writers_(writers),
        decider_(*writers.front()),
        others_(writers.begin() + 1, writers.end()),
        secret_(participants.cluster().control().secret()),
        borrower_(participants.borrower()),
        notices_(notices) {
    const std::string random = auth::random_bytes(24);
    mark_ = std::to_string(load_big<std::int64_t>(random.data()));
    gid_ = fmt::format("shoal:{}:{:016x}{:016x}", decider_.connection->shard(),
                       load_big<std::uint64_t>(&random[8]), load_big<std::uint64_t>(&random[16]));
  }

  Task<> run(const std::string& before_prepare) {
    if (!before_prepare.empty()) {
      for (const Participant* member : others_) member->connection->send_query(before_prepare);
      if (auto failure = co_await await_answers(others_, &notices_)) throw std::move(*failure);
    }
    auto failure = co_await failure_of(prepare());
    if (!failure) failure = co_await failure_of(decide(decider_, notices_));
    // Such a context may show the secret.
    if (failure && failure->get('W').find("function shoal.") != std::string_view::npos)
      failure->erase('W');
    if (failure && failure->sqlstate() == "08007") {
      leave_to_recovery();
    } else {
      const bool was_evicted =
          std::exchange(borrower_.evicted, false);  // See frontend/leaving.cpp.
      co_await finish(!failure);
      borrower_.evicted |= was_evicted;
    }
    if (failure) throw std::move(*failure);
  }

 private:
  std::string peers_of(const Participant& member) const {
    ShardSet peers;
    for (const Participant* peer : writers_) {
      if (peer != &member) peers.push_back(peer->connection->shard());
    }
    return fmt::format("{{{}}}", fmt::join(peers, ","));
  }

  static const std::string& writer_of(const Participant& member) {
    std::string& writer = member.connection->tally_writer;
    if (writer.empty()) writer = std::to_string(random_number() | 1);
    return writer;
  }

  void queue_decision() const {
    decider_.connection->queue_call(
        kDecide, {secret_, writer_of(decider_), peers_of(decider_), mark_, gid_});
  }

  // Notes each shard that did prepare, whatever happens to the rest. The decider's record goes with
  // its COMMIT, unless a shard is so slow that recovery must be kept waiting.
  Task<> prepare() {
    for (Participant* member : others_) {
      member->prepared_as = gid_;
      member->connection->queue_call(kAddMark,
                                     {secret_, writer_of(*member), peers_of(*member), mark_});
      member->connection->queue_call({fmt::format("PREPARE TRANSACTION '{}'", gid_)});
      member->connection->sync();
    }
    const net::Alarm slow(borrower_.signal, kSlowPrepare);
    bool has_record = false;
    const auto record_if_slow = [&] {
      if (!slow.rung() || std::exchange(has_record, true)) return;
      queue_decision();
      decider_.connection->sync();
    };
    std::optional<Error> first;
    for (Participant* member : others_) {
      auto failure = co_await failure_of(await_end(*member, notices_, record_if_slow));
      member->prepared = !failure;
      if (!failure) prepared_.push_back(member);
      if (!failure || first) continue;
      if (failure->sqlstate() == "0A000" && failure->get('H').empty()) {
        failure->set('H',
                     "Keep a transaction that notifies or holds a cursor to one writing shard.");
      }
      first = std::move(failure);
    }
    if (first) throw std::move(*first);
    if (has_record) {
      co_await decider_.connection->result();
    } else {
      queue_decision();
    }
  }

  Task<> finish(bool committed) {
    const auto sql = fmt::format("{} PREPARED '{}'", committed ? "COMMIT" : "ROLLBACK", gid_);
    // Queues live in home tables, and whoever takes a job must find the rows that came with it.
    Group waves[2];
    for (Participant* member : prepared_) waves[member->wrote_home_table ? 1 : 0].push_back(member);
    std::optional<Error> unfinished;
    for (const Group& wave : waves) {
      auto failure = co_await failure_of(run_on(wave, sql));
      if (!failure) continue;
      leave_to_recovery();
      if (!committed) continue;
      for (const Participant* member : wave) {
        if (auto second = co_await failure_of(finish_anew(member->connection->shard(), sql)))
          unfinished = std::move(second);
      }
    }
    if (!unfinished) co_return;
    auto warning = Error("01000", "the transaction committed, but a shard has yet to show it")
                       .detail(unfinished->what());
    wire::write_error(notices_, wire::from_server::kNotice, warning.severity("WARNING"));
  }

  // The client must see its commit, so it waits for a shard that has failed at the last step.
  Task<> finish_anew(ShardId shard, const std::string& sql) const {
    for (backend::Outage outage(participants_.cluster(), borrower_, shard);;) {
      co_await outage.await_end();
      auto failure = co_await failure_of(run_anew(shard, sql));
      if (!failure || failure->sqlstate() == kAlreadyFinished) co_return;
      if (failure->sqlstate() == kBeingFinished) failure->set('C', "08006");
      co_await outage.pause_after(std::move(*failure));
    }
  }

  Task<> run_anew(ShardId shard, const std::string& sql) const {
    const auto catalog = participants_.catalog();
    const auto lease = co_await participants_.account().borrow(borrower_, catalog->shards.at(shard),
                                                               {.profile = participants_.profile});
    lease->send_query(sql);
    auto failure = co_await failure_of(lease->result());
    co_await lease->settle(std::chrono::seconds(1));
    if (failure) throw std::move(*failure);
  }

  // The connections' next commits must not wait for the tallies that this one has locked.
  void leave_to_recovery() const {
    for (const Participant* member : prepared_) member->connection->tally_writer.clear();
  }

  const Participants& participants_;
  const Group& writers_;
  Participant& decider_;
  Group others_, prepared_;
  const std::string& secret_;
  backend::Borrower& borrower_;
  std::string& notices_;
  std::string mark_, gid_;
};

}  // namespace

Task<> commit_everywhere(Participants& participants, std::string before_prepare,
                         std::string& notices) {
  const Group all = participants.begun();
  for (const Participant* member : all) {
    while (member->connection->poll()) {  // Throws if it is lost, and its locks with it.
    }
  }
  Group writers = co_await find_writers(all);
  if (writers.size() == 1) {
    co_await decide(*writers.front(), notices);
    Meters::own().one_phase_commits.add();
  } else if (writers.size() > 1) {
    put_decider_first(writers, *participants.catalog());
    co_await TwoPhaseCommit(participants, writers, notices).run(before_prepare);
    Meters::own().two_phase_commits.add();
  }
  // Readers last: their notifications and settings take effect only if the writes did.
  const Group readers = participants.begun();
  for (Participant* member : readers) {
    member->connection->send_query("COMMIT");
    member->begun = false;
  }
  auto failure = co_await await_answers(readers, &notices);
  if (failure && writers.empty()) throw std::move(*failure);
  if (failure) wire::write_error(notices, wire::from_server::kNotice, failure->severity("WARNING"));
}

}  // namespace shoal::transaction
