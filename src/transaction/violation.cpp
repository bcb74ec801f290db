#include "transaction/violation.h"

#include <algorithm>

namespace shoal::transaction {
namespace {

bool names_local_key(const Error& error, const catalog::Catalog& catalog) {
  if (error.get('R') != "ri_ReportViolation") return false;
  const auto schema = catalog.schemas.find(error.get('s'));
  if (schema == catalog.schemas.end()) return false;
  const auto table = schema->second.relations.find(error.get('t'));
  return table != schema->second.relations.end() &&
         std::ranges::any_of(table->second.foreign_keys, [&](const catalog::ForeignKey& key) {
           return !key.crosses_shards && key.name == error.get('n');
         });
}

Task<> ask_for_hint(Participants& participants, ShardId shard, Error& error) {
  backend::Connection& connection = *(co_await participants.join(shard))->connection;
  co_await connection.settle(std::chrono::seconds(1));
  Rows answer =
      co_await connection.query("SELECT shoal.explain_violation($1, $2, $3, $4, $5)",
                                {participants.cluster().control().secret(), error.get('s'),
                                 error.get('t'), error.get('n'), error.get('D')});
  if (auto& hint = answer.at(0).at(0)) error.set('H', std::move(*hint));
}

}  // namespace

Task<> explain_violation(Participants& participants, Error& error) {
  if (error.sqlstate() != "23503") co_return;
  const catalog::Snapshot catalog = participants.catalog();
  ShardSet complaining;
  for (auto& [shard, member] : participants.held()) {
    if (std::exchange(member.connection->broke_foreign_key, false)) complaining.push_back(shard);
  }
  // None is left once a failed commit has asked.
  if (complaining.empty() || !names_local_key(error, *catalog)) co_return;
  for (const ShardId shard : catalog->all_shards()) {
    if (error.get('H').empty() && std::ranges::count(complaining, shard) == 0)
      co_await failure_of(ask_for_hint(participants, shard, error));
  }
}

}  // namespace shoal::transaction
