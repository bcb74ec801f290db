#include "transaction/commit.h"

#include <fmt/format.h>

#include <algorithm>

#include "auth/scram.h"

namespace shoal::transaction {
namespace {

using Wrote = Participant::Wrote;

std::string new_gid(ShardId decider) {
  const auto random = auth::random_bytes(16);
  return fmt::format("shoal:{}:{:016x}{:016x}", decider, load_big<std::uint64_t>(&random[0]),
                     load_big<std::uint64_t>(&random[8]));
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
    member->connection->send_query("SELECT pg_catalog.pg_current_xact_id_if_assigned()");
  }
  Group confirmed;
  for (Participant* member : writers) {
    if (member->wrote == Wrote::yes || (co_await member->connection->result()).rows.at(0).at(0)) {
      confirmed.push_back(member);
    }
  }
  co_return confirmed;
}

// A failed transaction answers COMMIT and PREPARE with the tag ROLLBACK, and no error.
Task<> await_end(Participant& member, std::string& notices) {
  member.begun = false;
  if ((co_await member.connection->result(&notices)).tag == "ROLLBACK") {
    throw Error("40000", "could not commit: the transaction had failed on a shard");
  }
}

Task<> decide(Participant& decider, std::string& notices) {
  decider.connection->send_query("COMMIT");
  try {
    co_await await_end(decider, notices);
  } catch (const Error& error) {
    if (!decider.connection->broken() && !error.is_fatal()) throw;
    throw Error("08007", "could not learn whether the transaction committed")
        .detail(error.what())
        .hint("It committed on every shard or on none. Check before you repeat it.");
  }
}

// Adds each shard that did prepare to `prepared`, whatever happens to the rest.
Task<> prepare(const Group& writers, const std::string& gid, const std::string& sql,
               const std::string& secret, Group& prepared, std::string& notices) {
  const Group others(writers.begin() + 1, writers.end());
  writers.front()->connection->send_call("SELECT shoal.decide($1, $2)", {secret, gid});
  for (const Participant* member : others) member->connection->send_query(sql);
  auto first = co_await await_answers({writers.front()});
  if (first) first->erase('W');
  for (Participant* member : others) {
    auto failure = co_await failure_of(await_end(*member, notices));
    if (failure && failure->sqlstate() == "0A000" && failure->get('H').empty()) {
      failure->set('H', "Keep a transaction that notifies or holds a cursor to one writing shard.");
    }
    member->prepared = !failure;
    if (!failure) prepared.push_back(member);
    if (!first) first = std::move(failure);
  }
  if (first) throw std::move(*first);
}

Task<> prepare_and_decide(const Group& writers, const std::string& gid, const std::string& sql,
                          const std::string& secret, Group& prepared, std::string& notices) {
  co_await prepare(writers, gid, sql, secret, prepared, notices);
  co_await decide(*writers.front(), notices);
}

Task<> commit_in_two_phases(const Group& writers, const std::string& before_prepare,
                            const std::string& secret, std::string& notices) {
  const auto gid = new_gid(writers.front()->connection->shard());
  const auto sql = fmt::format("{}PREPARE TRANSACTION '{}'", before_prepare, gid);
  Group prepared;
  auto failure =
      co_await failure_of(prepare_and_decide(writers, gid, sql, secret, prepared, notices));
  if (failure && failure->sqlstate() == "08007") throw std::move(*failure);

  // What fails here is left to recovery, which may even have come first.
  const auto finish = fmt::format("{} PREPARED '{}'", failure ? "ROLLBACK" : "COMMIT", gid);
  const auto unfinished = co_await failure_of(run_on(prepared, finish));
  if (failure) throw std::move(*failure);
  if (unfinished && unfinished->sqlstate() != "42704") {
    auto warning = Error("01000", "the transaction committed, but a shard has yet to show it")
                       .detail(unfinished->what());
    wire::write_error(notices, wire::from_server::kNotice, warning.severity("WARNING"));
  }
}

}  // namespace

Task<> commit_everywhere(Participants& participants, std::string before_prepare,
                         std::string& notices) {
  const Group all = participants.begun();
  for (const Participant* member : all) {
    while (member->connection->poll()) {  // Throws if it is lost, and its locks with it.
    }
  }
  // The home shard comes first, so it decides if it wrote: with temporary tables it cannot prepare.
  const Group writers = co_await find_writers(all);
  if (writers.size() == 1) co_await decide(*writers.front(), notices);
  if (writers.size() > 1) {
    co_await commit_in_two_phases(writers, before_prepare,
                                  participants.cluster().control().secret(), notices);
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
