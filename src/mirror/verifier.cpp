#include "mirror/verifier.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "mirror/together.h"

namespace shoal::mirror {
namespace {

// A row may be missing for a moment after a collision, or be ahead of the stream.
constexpr int kVerificationRounds = 3;
constexpr std::size_t kMostSuspects = 10'000;
constexpr std::size_t kRowsNamed = 10;

using Part = MirrorPlan::Part;
using RowNames = std::set<std::string>;

// By shard, each in a transaction that shows the same point of the stream. A lock that one kept
// while another waited could close a circle with a client's, so they go back to a savepoint after
// each read.
using Views = std::map<ShardId, RowConnection>;

Views take_views(const Crew& crew, const MirrorPlan& plan, Follower& follower) {
  Views views;
  views.emplace(plan.from, RowConnection(crew, plan.from));
  for (const Part& part : plan.parts) {
    if (!views.contains(part.to)) views.emplace(part.to, RowConnection(crew, part.to));
  }
  Connection& source = views.at(plan.from);
  const std::string slot_name = plan.name + "_check";
  source.query("SELECT shoal.drop_slot($1)", {slot_name});
  changes::Stream stream = open_stream(crew, plan.from);

  const std::shared_ptr<void> release(nullptr, [&](void*) { follower.release(); });
  follower.hold_at(0);
  const changes::NewSlot slot = stream.create_slot(slot_name, /*is_temporary=*/true);
  follower.hold_at(slot.start);
  hurry_followers(source);
  import_snapshot(source, slot.snapshot);
  follower.await_applied(slot.start, metastore::Clock::time_point::max());
  for (auto& [shard, view] : views) {
    if (shard != plan.from) view.run("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SELECT");
    // Parallel workers would take the cores that clients need.
    view.run("SET LOCAL max_parallel_workers_per_gather = 0; SAVEPOINT unlocked");
  }
  return views;
}

// A query of the part's rows for `outputs`, which `columns` defines.
std::string query_of(Connection& view, const MirrorPlan& plan, const Part& part,
                     const std::string& outputs, const std::string& columns) {
  const std::string& table = plan.tables[part.table].name;
  return safe_reading(
      view, table, columns,
      fmt::format("SELECT {} FROM ONLY {} WHERE {}", outputs, table, part.condition));
}

std::vector<const Part*> unequal_parts(const MirrorPlan& plan,
                                       const std::vector<const Part*>& parts, Views& views) {
  std::vector<std::array<Rows, 2>> sums(parts.size());
  together(views, [&](Views::value_type& entry) {
    auto& [shard, view] = entry;
    for (std::size_t n = 0; n < parts.size(); ++n) {
      if (shard != plan.from && shard != parts[n]->to) continue;
      const std::string outputs =
          fmt::format("count(*), sum({})", plan.tables[parts[n]->table].digest_sql);
      sums[n][shard == plan.from] =
          view.run(query_of(view, plan, *parts[n], outputs, "count int8, sum numeric"));
      view.run("ROLLBACK TO unlocked");
    }
  });
  std::vector<const Part*> unequal;
  for (std::size_t n = 0; n < parts.size(); ++n) {
    if (sums[n][0] != sums[n][1]) unequal.push_back(parts[n]);
  }
  return unequal;
}

// A part's rows in the order of their digests.
class DigestCursor {
 public:
  DigestCursor(Connection& view, const MirrorPlan& plan, const Part& part) : view_(view) {
    const MirroredTable& table = plan.tables[part.table];
    const std::string outputs = fmt::format("{}, left(concat(ROW({})), 200)", table.digest_sql,
                                            table.listed(table.identity_columns()));
    view.run(fmt::format("SET LOCAL lock_timeout = '1s'; DECLARE digests CURSOR FOR {} ORDER BY 1",
                         query_of(view, plan, part, outputs, "digest int8, name text")));
    advance();
  }

  bool is_done() const { return rows_.empty(); }
  std::int64_t digest() const { return std::stoll(*rows_[next_][0]); }
  const std::string& name() const { return *rows_[next_][1]; }

  void advance() {
    if (++next_ < rows_.size()) return;
    rows_ = view_.run("FETCH 10000 FROM digests");
    next_ = 0;
  }

 private:
  Connection& view_;
  Rows rows_;
  std::size_t next_ = 0;
};

// An earlier list that was cut short says nothing about the rows that it lacks.
RowNames differing_rows(const MirrorPlan& plan, const Part& part, Views& views,
                        const RowNames& earlier) {
  const bool considers_all = earlier.empty() || earlier.size() == kMostSuspects;
  DigestCursor owned(views.at(plan.from), plan, part), copied(views.at(part.to), plan, part);
  RowNames names;
  while (!(owned.is_done() && copied.is_done()) && names.size() < kMostSuspects) {
    if (!owned.is_done() && !copied.is_done() && owned.digest() == copied.digest()) {
      owned.advance();
      copied.advance();
      continue;
    }
    const bool is_owned =
        copied.is_done() || (!owned.is_done() && owned.digest() < copied.digest());
    DigestCursor& odd = is_owned ? owned : copied;
    if (considers_all || earlier.contains(odd.name())) names.insert(odd.name());
    odd.advance();
  }
  for (const ShardId shard : {plan.from, part.to}) views.at(shard).run("ROLLBACK TO unlocked");
  return names;
}

Error mismatch(const Crew& crew, const MirrorPlan& plan, const Part& part, const RowNames& names) {
  const MirroredTable& table = plan.tables[part.table];
  const catalog::Snapshot catalog = crew.catalog();
  std::vector<std::string> named(names.begin(), names.end());
  if (named.size() > kRowsNamed) {
    named.resize(kRowsNamed);
    named.emplace_back("...");
  }
  return Error("XX001", fmt::format("the copy of {} on shard {} differs from shard {} in ({}) = {}",
                                    table.name, catalog->shards.at(part.to).name,
                                    catalog->shards.at(plan.from).name,
                                    table.listed(table.identity_columns()), fmt::join(named, ", ")))
      .detail(fmt::format("Rows that differ: {}{}. None of them has been switched.", names.size(),
                          names.size() == kMostSuspects ? " or more" : ""))
      .hint(
          "Look for writes that bypass the routers, and for damaged storage. Then start the "
          "job again.");
}

}  // namespace

void verify_parts(const Crew& crew, const MirrorPlan& plan, Follower& follower) {
  std::vector<const Part*> doubted;
  doubted.reserve(plan.parts.size());
  for (const Part& part : plan.parts) doubted.push_back(&part);
  std::map<const Part*, RowNames> suspects;
  for (int round = 1; !doubted.empty(); ++round) {
    Views views = take_views(crew, plan, follower);
    doubted = unequal_parts(plan, doubted, views);
    for (const Part* part : doubted) {
      RowNames& names = suspects[part];
      names = differing_rows(plan, *part, views, names);
      if (round == kVerificationRounds && !names.empty()) throw mismatch(crew, plan, *part, names);
    }
    for (auto& [shard, view] : views) view.run("ROLLBACK");
    std::erase_if(doubted, [&](const Part* part) { return suspects[part].empty(); });
  }
}

}  // namespace shoal::mirror
