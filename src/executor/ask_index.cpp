#include "executor/ask_index.h"

#include <algorithm>

#include "executor/sharing.h"

namespace shoal::executor {
namespace {

constexpr backend::Statement kAskIndex{"SELECT * FROM shoal.ask_index($1, $2, $3, $4)",
                                       {},
                                       backend::own_id(backend::OwnStatement::ask_index)};

Task<Rows> query_shard(Context& context, Portal& portal, ShardId shard, const Request& request) {
  if (may_share(context, portal)) {
    SharedReads::Read read{*portal.statement, shard, request, context.borrower,
                           context.shared_answer};
    if (co_await context.shared_reads.run(context.account, context.transaction.profile(),
                                          context.participants().replicas, {&read, 1})) {
      Rows rows;
      for (std::string_view rest = read.answer; !rest.empty();) {
        const wire::Message message = wire::pop(rest);
        if (message.type() == wire::from_server::kDataRow)
          rows.push_back(wire::read_row(message.body()));
      }
      co_return rows;
    }
  }
  if (context.transaction.needs_cut()) co_await context.transaction.take_cut();
  transaction::Participant& member = *co_await context.participants().join(shard);
  member.has_snapshot = true;
  send_binding(*member.connection, portal.catalog(), request);
  send_execution(*member.connection, portal.catalog(), request);
  member.connection->sync();
  co_return co_await member.connection->own_rows();
}

Task<Rows> query_index(Context& context, Portal& portal, ShardId shard,
                       const planner::Lookup& lookup, std::uint64_t hash, bool settles) {
  const std::string id = std::to_string(lookup.index.id);
  const std::string signed_hash = std::to_string(static_cast<std::int64_t>(hash));
  const std::array<Value, 4> values{{{context.participants().cluster().control().secret()},
                                     {id},
                                     {signed_hash},
                                     {settles ? "t" : "f"}}};
  co_return co_await query_shard(context, portal, shard, {kAskIndex, values});
}

}  // namespace

Task<IndexAnswer> ask_index(Context& context, Portal& portal, const planner::Lookup& lookup,
                            std::uint64_t hash, bool settles) {
  const auto& keyspaces = portal.catalog().keyspaces;
  const auto entries =
      std::ranges::find(keyspaces, catalog::kIndexKeyspace, &placement::Keyspace::name);
  IndexAnswer answer{.keeper = entries->shard_of(hash)};
  const Rows rows = co_await query_index(context, portal, answer.keeper, lookup, hash, settles);
  if (rows.empty()) co_return answer;
  answer.stamp = rows[0].at(1).value_or("");
  answer.shards.emplace();
  for (const Row& row : rows) {
    if (!row.at(0)) continue;
    const auto shard = static_cast<ShardId>(std::stoul(*row[0]));
    if (std::ranges::count(portal.catalog().all_shards(), shard) == 0) co_return IndexAnswer{};
    answer.shards->push_back(shard);
  }
  co_return answer;
}

Task<bool> catch_up(Context& context, Portal& portal, const planner::Lookup& lookup,
                    ShardId shard) {
  co_return !(co_await query_index(context, portal, shard, lookup, 0, true)).empty();
}

}  // namespace shoal::executor
