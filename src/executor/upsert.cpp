#include "executor/upsert.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/random.h"
#include "executor/enlist.h"
#include "executor/executor.h"
#include "transaction/errands.h"

namespace shoal::executor {
namespace {

constexpr int kMostUpserts = 20;
constexpr int kImpatientUpserts = 6;
constexpr int kFirstPatienceMs = 5;
constexpr const char* kUpsertSavepoint = "shoal_upsert";

class Findings {
 public:
  // Takes a row of shoal.find_conflicts. Every shard finds the same twins.
  void take(const Row& found, ShardId shard, bool reads_twins) {
    if (!found.at(0)) {
      table_read_ = found.at(1);
      return;
    }
    const std::size_t row = std::stoul(*found.at(0)) - 1, twin = std::stoul(*found.at(2)) - 1;
    if (found.at(3) == "t") held_.emplace(row, shard);
    if (twin == row || !reads_twins) return;
    shared_[row].insert({*found.at(1), twin});
    shared_[twin].insert({*found.at(1), twin});
  }

  // A row that meets none of the table's may meet an earlier one of the statement.
  std::vector<ShardId> shards(const std::vector<ShardId>& own) const {
    std::vector<ShardId> owners = own;
    for (const auto& [row, shard] : held_) owners.at(row) = shard;
    std::map<IndexedValue, ShardId> inserted;
    for (const auto& [row, values] : shared_) {
      if (held_.contains(row)) continue;
      const auto met =
          std::ranges::find_if(values, [&](const auto& value) { return inserted.contains(value); });
      if (met != values.end()) {
        owners.at(row) = inserted.at(*met);
      } else {
        for (const IndexedValue& value : values) inserted.emplace(value, owners.at(row));
      }
    }
    if (owners != own) require_portable_code();
    return owners;
  }

  void require_portable_code() const {
    if (!table_read_) return;
    throw unsupported("cannot settle a conflict with a row of another shard",
                      "Update that row in a statement of its own.")
        .detail("A BEFORE INSERT trigger or a policy reads \"" + *table_read_ +
                "\", and would do so on the wrong shard.");
  }

 private:
  // An index, and the first row that has the value.
  using IndexedValue = std::pair<std::string, std::size_t>;

  std::map<std::size_t, ShardId> held_;                   // By row.
  std::map<std::size_t, std::set<IndexedValue>> shared_;  // Likewise.
  std::optional<std::string> table_read_;
};

// Two writers of one value may each have stored a row that the other's check waits for. So at first
// a check waits only briefly, and for a time that the other is unlikely to share.
std::int64_t patience_ms(Context& context, int attempt) {
  if (attempt > kImpatientUpserts || context.transaction.profile()->get("lock_timeout") != "0")
    return 0;
  const std::int64_t least = kFirstPatienceMs << (attempt - 1);
  return random_between(least, 3 * least);
}

void set_lock_timeout(Context& context, std::int64_t milliseconds) {
  const std::string sql = fmt::format("SET LOCAL lock_timeout = {}", milliseconds);
  for (const auto* member : context.participants().begun()) member->connection->send_quietly(sql);
}

Task<> write_and_check(Context& context, Portal& portal, const Survey& survey, Steps::Shares shares,
                       std::int64_t patience) {
  co_await write_shares(context, portal, survey, std::move(shares));
  if (!transaction::has_errands(context.participants())) co_return;
  if (patience > 0) set_lock_timeout(context, patience);
  co_await finish_errands(context);
  if (patience > 0) set_lock_timeout(context, 0);
}

// The row that it was sent to meet has gone, and left the new row to the wrong shard's guard.
bool met_guard(const Error& error) {
  return error.sqlstate() == "0A000" &&
         std::string_view(error.what()).find("does not belong on shard") != std::string_view::npos;
}

Error conflict_keeps_changing() {
  return Error("40001", "could not serialize access due to concurrent update")
      .detail("The row that this insert conflicts with has been changed on another shard.")
      .hint("Run the transaction again.");
}

Task<std::optional<ShardId>> failed_shard(Context& context) {
  std::optional<ShardId> failed;
  for (const transaction::Participant* member : context.participants().begun()) {
    co_await member->connection->settle(std::chrono::seconds(1));
    if (member->connection->status() == 'E') failed = member->connection->shard();
  }
  co_return failed;
}

Task<Findings> ask_for_conflicts(Context& context, const Portal& portal, const Survey& survey,
                                 const Steps& steps, std::size_t input) {
  const gather::Step& step = *survey.plan.inputs[input].step;
  const Fetched& rows = steps.rows[*step.split];
  const std::string probes = Array(rows[rows.size() - 2]).take();
  const std::vector<Value> values{{context.participants().cluster().control().secret()},
                                  {probes, true}};
  const transaction::Group group = co_await enlist(context, portal, step.keyspace->shards);
  for (const transaction::Participant* member : group) {
    backend::Connection& connection = *member->connection;
    connection.send_parse({step.conflict_sql});
    connection.send_bind("", 0, values, {});
    connection.send_execute("", 0);
    connection.sync();
  }
  Findings findings;
  for (const transaction::Participant* member : group) {
    const Rows found = co_await member->connection->own_rows();
    for (const Row& row : found)
      findings.take(row, member->connection->shard(), member == group.front());
  }
  co_return findings;
}

}  // namespace

Task<std::vector<ShardId>> find_conflicts(Context& context, const Portal& portal,
                                          const Survey& survey, const Steps& steps,
                                          std::size_t input) {
  const Findings findings = co_await ask_for_conflicts(context, portal, survey, steps, input);
  co_return findings.shards(steps.owners_of(input));
}

Task<> upsert(Context& context, Portal& portal, const Survey& survey, Steps& steps) {
  const std::size_t last = survey.inputs.size() - 1;
  std::vector<ShardId> found = co_await find_conflicts(context, portal, survey, steps, last);
  std::vector<ShardId> shards = found;
  co_await context.transaction.savepoint(kUpsertSavepoint);
  for (int attempt = 1;; ++attempt) {
    const std::int64_t patience = patience_ms(context, attempt);
    auto failure = co_await failure_of(
        write_and_check(context, portal, survey, Steps(steps).shares_of(last, shards), patience));
    if (!failure) break;
    const bool is_duplicate = failure->sqlstate() == "23505";
    const bool gave_way = patience > 0 && failure->sqlstate() == "55P03";
    const bool lost_row = met_guard(*failure) && shards != steps.owners_of(last);
    if (lost_row && (attempt == kMostUpserts || context.transaction.has_cut()))
      throw conflict_keeps_changing();
    if (!(is_duplicate || gave_way || lost_row) || attempt == kMostUpserts)
      throw std::move(*failure);
    const std::optional<ShardId> failed = co_await failed_shard(context);
    co_await context.transaction.rollback_to(kUpsertSavepoint);
    if (gave_way)
      co_await context.borrower.sleep_for(
          std::chrono::milliseconds(random_between(0, 2 * patience)));
    const Findings findings = co_await ask_for_conflicts(context, portal, survey, steps, last);
    const auto before = std::exchange(found, findings.shards(steps.owners_of(last)));
    if (found != before || !is_duplicate) {
      shards = found;
    } else if (failed && shards.size() == 1 && shards == steps.owners_of(last) &&
               shards[0] != *failed) {
      // A trigger has changed the value, or the snapshot hides the row.
      findings.require_portable_code();
      shards = {*failed};
    } else {
      throw std::move(*failure);
    }
  }
  co_await context.transaction.release_savepoint(kUpsertSavepoint);
}

}  // namespace shoal::executor
