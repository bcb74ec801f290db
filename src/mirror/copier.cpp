#include "mirror/copier.h"

#include <fmt/format.h>

#include <atomic>

#include "base/error.h"
#include "mirror/spare_writer.h"
#include "mirror/together.h"

namespace shoal::mirror {
namespace {

constexpr std::size_t kCopiersPerShard = 2;
constexpr std::int64_t kPagesPerCopy = 2048;
constexpr std::int64_t kPagesPerSweep = 256;
// Each transaction on a target is short, so that it holds up neither clients nor new slots.
constexpr std::size_t kBytesPerInsert = 1 << 20;
constexpr std::size_t kBytesPerTurn = 16 << 10;

struct PageRun {
  const MirrorPlan::Part* part;
  std::int64_t first;
};

std::int64_t count_pages(Connection& shard, const std::string& table) {
  return std::stoll(shard.value("SELECT shoal.page_count($1)", {table}));
}

std::string in_pages(std::int64_t first, std::int64_t count) {
  return fmt::format("ctid >= '({},0)' AND ctid < '({},0)'", first,
                     std::min<std::int64_t>(first + count, UINT32_MAX));
}

class Copier {
 public:
  Copier(const Crew& crew, const MirrorPlan& plan, const std::string& snapshot, Meter& meter)
      : crew_(crew), plan_(plan), meter_(meter), source_(connect_for_rows(crew, plan.from)) {
    import_snapshot(source_, snapshot);
    source_.run("SET enable_seqscan = off");
  }

  void copy(const PageRun& run) {
    const MirroredTable& table = plan_.tables[run.part->table];
    if (!source_.holds("SELECT count(*) = 1 FROM shoal.mirror_slot WHERE slot_name = $1",
                       {plan_.name})) {
      throw Error("55006", fmt::format("replication slot {} was lost during the copy", plan_.name));
    }
    source_.run(fmt::format("COPY (SELECT {} FROM ONLY {} WHERE {} AND {}) TO STDOUT",
                            table.listed(table.all_columns()), table.name,
                            in_pages(run.first, kPagesPerCopy), run.part->condition));
    std::size_t metered = 0;
    for (bool is_end = false; !is_end;) {
      const auto line = source_.read_copy(metastore::Clock::time_point::max());
      is_end = line->is_end();
      lines_ += line->bytes();
      if (lines_.size() - metered < kBytesPerTurn && !is_end) continue;
      meter_.pass(static_cast<std::int64_t>(lines_.size() - metered), crew_);
      if (lines_.size() >= kBytesPerInsert || is_end) insert(table, run.part->to);
      metered = lines_.size();
    }
  }

 private:
  void insert(const MirroredTable& table, ShardId to) {
    if (lines_.empty()) return;
    Connection& target = connection_to(to);
    // The connection that copies has an old snapshot, and is busy.
    const auto owner = [this]() -> Connection& { return connection_to(plan_.from); };
    write_spare_rows(crew_, target, kMutedInHaste, [&](bool takes_care) {
      SpareWriter(table, target, owner, takes_care).insert_lines(lines_);
    });
    lines_.clear();
  }

  Connection& connection_to(ShardId shard) {
    auto found = others_.find(shard);
    if (found == others_.end())
      found = others_.emplace(shard, connect_for_rows(crew_, shard)).first;
    return found->second;
  }

  const Crew& crew_;
  const MirrorPlan& plan_;
  Meter& meter_;
  Connection source_;
  std::map<ShardId, Connection> others_;
  std::string lines_;
};

}  // namespace

void copy_parts(const Crew& crew, const MirrorPlan& plan, const std::string& snapshot,
                Meter& meter) {
  if (plan.parts.empty()) return;
  // Pages that a table gains from here on have no row of the snapshot.
  std::vector<PageRun> runs;
  Connection source = connect_for_rows(crew, plan.from);
  for (const MirrorPlan::Part& part : plan.parts) {
    const std::int64_t pages = count_pages(source, plan.tables[part.table].name);
    for (std::int64_t first = 0; first < pages; first += kPagesPerCopy) {
      runs.push_back({&part, first});
    }
  }
  std::atomic<std::size_t> next = 0;
  together(std::span(runs).first(std::min(kCopiersPerShard, runs.size())), [&](const PageRun&) {
    try {
      Copier copier(crew, plan, snapshot, meter);
      for (std::size_t n = next++; n < runs.size(); n = next++) copier.copy(runs[n]);
    } catch (const Error&) {
      next = runs.size();
      throw;
    }
  });
}

void sweep_table(const Crew& crew, Connection& shard, const std::string& table,
                 const std::string& keys, Meter& meter) {
  const std::int64_t pages = count_pages(shard, table);
  if (pages == 0) return;
  const Row sql =
      shard.query("SELECT shoal.spare_rows_sql($1, $2), shoal.row_size_sql($1)", {table, keys})
          .at(0);
  for (std::int64_t first = 0; first < pages; first += kPagesPerSweep) {
    std::int64_t bytes = 0;
    write_spare_rows(crew, shard, kMutedInHaste, [&](bool) {
      bytes = std::stoll(*shard.run(
          fmt::format("SET LOCAL enable_seqscan = off; "
                      "WITH gone (size) AS (DELETE FROM ONLY {} WHERE {} AND {} RETURNING {}) "
                      "SELECT coalesce(sum(size), 0) FROM gone",
                      table, in_pages(first, kPagesPerSweep), *sql[0], *sql[1]))[0][0]);
    });
    meter.pass(bytes, crew);
  }
}

}  // namespace shoal::mirror
