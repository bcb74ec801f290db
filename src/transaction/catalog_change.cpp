#include "transaction/catalog_change.h"

#include "base/log.h"
#include "catalog/directory_reader.h"
#include "transaction/errands.h"

namespace shoal::transaction {
namespace {

constexpr auto kPatienceAfterTimeout = std::chrono::seconds(1);
constexpr const char* kLimitWaits =
    "SELECT pg_catalog.set_config('shoal.lock_timeout', pg_catalog.current_setting('lock_timeout'),"
    " true), pg_catalog.set_config('lock_timeout', '100', true)";
constexpr const char* kRestoreWaits =
    "SELECT pg_catalog.set_config('lock_timeout', pg_catalog.current_setting('shoal.lock_timeout'),"
    " true)";

std::optional<std::string> only_value(Rows rows) {
  return std::move(rows.at(0).at(0));
}

Task<std::vector<std::string>> call_on(const Group& group, std::string_view sql,
                                       std::string_view secret, std::string_view argument) {
  for (Participant* member : group) {
    member->wrote = Participant::Wrote::yes;
    member->connection->send_call(sql, {secret, argument});
  }
  std::vector<std::string> answers;
  for (const Participant* member : group)
    answers.push_back(only_value(co_await member->connection->own_rows()).value_or(""));
  co_return answers;
}

}  // namespace

Task<backend::Connection*> CatalogChange::home() {
  Participant* member = co_await participants_.join(kHomeShard);
  member->wrote = Participant::Wrote::yes;
  if (changed_ && !locked_) {
    co_await member->connection->query("SELECT shoal.begin_change($1, $2, $3)",
                                       {secret(), placement_version_, exclusive_ ? "t" : "f"});
    locked_ = true;
  }
  co_return &*member->connection;
}

Task<> CatalogChange::before_statement(catalog::Snapshot planned_with, bool changes_placement) {
  if (changes_placement && !std::exchange(exclusive_, true)) locked_ = false;
  if (!std::exchange(changed_, true)) {
    placement_version_ = std::to_string(planned_with->placement_version);
    participants_.own_catalog = std::move(planned_with);
  }
  stale_ = true;
  co_await home();
}

void CatalogChange::rolled_back_to_savepoint() {
  stale_ = changed_;
  locked_ = false;
}

Task<> CatalogChange::install_map(bool final) {
  backend::Connection& connection = *co_await home();
  const auto map = only_value(
      co_await connection.query("SELECT shoal.export_map($1, $2)", {secret(), final ? "t" : "f"}));
  const Group shards = co_await participants_.join_all(participants_.catalog()->all_shards());
  const auto reports = co_await call_on(shards, "SELECT shoal.install_map($1, $2)", secret(), *map);
  for (std::size_t i = 1; i < shards.size(); ++i) {
    if (reports[i].empty()) continue;
    co_await connection.query(
        "SELECT shoal.record_report($1, $2, $3)",
        {secret(), std::to_string(shards[i]->connection->shard()), reports[i]});
  }
  co_await copy_reference_changes(participants_.catalog());
  co_await carry_errands(participants_);
}

Task<> CatalogChange::load_own_catalog() {
  backend::Connection& connection = *co_await home();
  const auto json = only_value(co_await connection.query("SELECT shoal.catalog($1)", {secret()}));
  // From the committed ones, as a savepoint may have undone what the transaction read before.
  catalog::DirectoryReader reader(participants_.cluster().control().snapshot()->directories);
  for (bool more = true; more;) {
    const auto page = only_value(co_await connection.query(
        catalog::DirectoryReader::kQuery, {secret(), reader.known(), reader.after()}));
    more = reader.add(*page);
  }
  auto loaded = participants_.catalog();
  co_await participants_.cluster().loop().offload(
      [&] { loaded = catalog::load(*json, loaded->builtins, reader.take()); });
  participants_.own_catalog = std::move(loaded);
}

Task<> CatalogChange::refresh() {
  co_await install_map(false);
  co_await load_own_catalog();
  stale_ = owes_triggers_ = false;
}

Task<> CatalogChange::refresh_between_calls() {
  backend::Connection& connection = *co_await home();
  connection.send_quietly("SET LOCAL shoal.between_calls = on");
  co_await refresh();
  const Rows state = co_await connection.query(
      "SELECT pg_catalog.current_setting('shoal.between_calls'), "
      "pg_catalog.set_config('shoal.between_calls', '', true)");
  owes_triggers_ = state.at(0).at(0) == "owing";
}

Task<> CatalogChange::admit_shards() {
  backend::Connection& connection = *co_await home();
  const auto joining =
      only_value(co_await connection.query("SELECT shoal.joining_shards($1)", {secret()}));
  auto& cluster = participants_.cluster();
  if (joining) {
    std::string provisioned;
    co_await cluster.loop().offload([&] { provisioned = cluster.control().provision(*joining); });
    co_await connection.query("SELECT shoal.admit_shards($1, $2)", {secret(), provisioned});
  }
  const Rows asked = co_await connection.query(
      "SELECT shoal.joining_replicas($1), shoal.is_loss_accepted($1)", {secret()});
  co_await cluster.loop().offload([&] {
    if (const auto& replicas = asked.at(0).at(0)) cluster.control().check_replicas(*replicas);
    if (asked.at(0).at(1) == "t") cluster.control().mend_tallies();
  });
  co_await load_own_catalog();
}

// Changes commit one at a time, and whoever holds a table may be waiting for its turn. So the one
// that has the turn does not wait for a table: it gives the turn up, and gets its locks first.
Task<> CatalogChange::before_commit() {
  if (sealed_) co_return;
  co_await home();
  const Group all = co_await participants_.join_all(participants_.catalog()->all_shards());
  for (const Participant* member : all) {
    member->connection->send_quietly("SAVEPOINT shoal_seal");
    member->connection->send_quietly(kLimitWaits);
  }
  if (auto failure = co_await failure_of(install_map(true))) {
    if (failure->sqlstate() != "55P03") throw std::move(*failure);
    for (const Participant* member : all)
      co_await member->connection->settle(kPatienceAfterTimeout);
    co_await run_on(all, "ROLLBACK TO shoal_seal");
    co_await install_map(false);
    co_await install_map(true);
  } else {
    for (const Participant* member : all) member->connection->send_quietly(kRestoreWaits);
  }
  sealed_ = true;
}

Task<> CatalogChange::after_commit() {
  auto& cluster = participants_.cluster();
  try {
    co_await cluster.loop().offload([&] { cluster.control().publish(); });
  } catch (const Error& error) {
    log::warning(std::string("could not confirm that routers have the new catalog: ") +
                 error.what());
  }
}

Task<> CatalogChange::copy_reference_changes(catalog::Snapshot planned_with) {
  const auto version =
      changed_ ? placement_version_ : std::to_string(planned_with->placement_version);
  backend::Connection& connection = *(co_await participants_.join(kHomeShard))->connection;
  auto others = planned_with->all_shards();
  others.erase(others.begin());
  while (const auto batch = only_value(co_await connection.query(
             "SELECT shoal.drain_changes($1, $2)", {secret(), version}))) {
    co_await call_on(co_await participants_.join_all(others), "SELECT shoal.apply_changes($1, $2)",
                     secret(), *batch);
  }
}

}  // namespace shoal::transaction
