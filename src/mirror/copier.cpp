#include "mirror/copier.h"

#include <fmt/format.h>

#include <atomic>
#include <list>

#include "base/error.h"
#include "mirror/spare_writer.h"
#include "mirror/together.h"

namespace shoal::mirror {
namespace {

constexpr std::int64_t kCopiersPerShard = 2;
constexpr std::int64_t kPagesPerRun = 256;
// Each transaction on a target is short, so that it holds up neither clients nor new slots.
constexpr std::size_t kBytesPerInsert = 1 << 20;
// A run of pages comes to more only if its values are compressed or stored out of line.
constexpr std::size_t kMostBytesHeld = 4 << 20;
constexpr std::size_t kBytesPerTurn = 16 << 10;

// Where a table's rows lie. VACUUM FULL, CLUSTER and TRUNCATE give it another file.
class Heap {
 public:
  Heap(Connection& shard, std::string table) : table_(std::move(table)) {
    const Row row =
        shard.query("SELECT pg_relation_filenode($1), shoal.page_count($1)", {table_}).at(0);
    file_ = row[0].value_or("");
    runs_ = (std::stoll(row[1].value_or("0")) + kPagesPerRun - 1) / kPagesPerRun;
  }

  std::int64_t runs() const { return runs_; }
  bool is_rewritten(Connection& shard) const {
    return shard.value("SELECT pg_relation_filenode($1)", {table_}) != file_;
  }

  static std::string in_run(std::int64_t run) {
    return fmt::format("ctid >= '({},0)' AND ctid < '({},0)'", run * kPagesPerRun,
                       std::min<std::int64_t>((run + 1) * kPagesPerRun, UINT32_MAX));
  }

 private:
  std::string table_;
  std::string file_;
  std::int64_t runs_;
};

class Copier {
 public:
  Copier(const Crew& crew, const MirrorPlan& plan, const std::string& snapshot, Meter& meter)
      : crew_(crew), plan_(plan), meter_(meter), source_(crew, plan.from) {
    import_snapshot(source_, snapshot);
    source_.run("SET enable_seqscan = off; SAVEPOINT unlocked");
  }

  // Copies the runs that `next` hands out. False if the table has been rewritten.
  bool copy(const MirrorPlan::Part& part, const Heap& heap, std::atomic<std::int64_t>& next) {
    const MirroredTable& table = plan_.tables[part.table];
    bool is_whole = true;
    for (std::int64_t run = 0; is_whole && (run = next++) < heap.runs();) {
      read(part, run);
      is_whole = !heap.is_rewritten(source_);
      pass_meter();
      if (lines_.size() >= kBytesPerInsert) insert(table, part.to, [] {});
    }
    insert(table, part.to, [] {});
    return is_whole;
  }

  void end() { source_.run("ROLLBACK"); }

 private:
  // The table is locked only meanwhile.
  void read(const MirrorPlan::Part& part, std::int64_t run) {
    const MirroredTable& table = plan_.tables[part.table];
    if (!source_.holds("SELECT count(*) = 1 FROM shoal.mirror_slot WHERE slot_name = $1",
                       {plan_.name})) {
      throw Error("55006", fmt::format("replication slot {} was lost during the copy", plan_.name));
    }
    const std::string rows =
        fmt::format("SELECT {} FROM ONLY {} WHERE {} AND {}", table.listed(table.all_columns()),
                    table.name, Heap::in_run(run), part.condition);
    source_.run(fmt::format("COPY ({}) TO STDOUT; ROLLBACK TO unlocked",
                            safe_reading(source_, table.name, std::nullopt, rows)));
    for (;;) {
      const auto line = source_.read_copy(metastore::Clock::time_point::max());
      if (line->is_end()) return;
      lines_ += line->bytes();
      if (lines_.size() < kMostBytesHeld) continue;
      pass_meter();
      insert(table, part.to, [&] { give_way(table); });
    }
  }

  void pass_meter() {
    while (metered_ < lines_.size()) {
      const std::size_t turn = std::min(kBytesPerTurn, lines_.size() - metered_);
      meter_.pass(static_cast<std::int64_t>(turn), crew_);
      metered_ += turn;
    }
  }

  void insert(const MirroredTable& table, ShardId to, const std::function<void()>& on_delay) {
    if (lines_.empty()) return;
    Connection& target = connection_to(to);
    // The connection that copies has an old snapshot, and may be busy.
    const auto owner = [this]() -> Connection& { return connection_to(plan_.from); };
    const auto write = [&](bool takes_care) {
      SpareWriter(table, target, owner, takes_care).insert_lines(lines_);
    };
    write_spare_rows(crew_, target, kMutedInHaste, write, on_delay);
    lines_.clear();
    metered_ = 0;
  }

  // A client that has the table on the target, and wants it here, would wait for ever.
  void give_way(const MirroredTable& table) {
    if (connection_to(plan_.from).holds("SELECT shoal.is_wanted_alone($1)", {table.name})) {
      throw Error("55P03", fmt::format("the copy of {} gave way to another statement", table.name));
    }
  }

  Connection& connection_to(ShardId shard) {
    auto found = others_.find(shard);
    if (found == others_.end())
      found = others_.emplace(shard, connect_for_spare_rows(crew_, shard)).first;
    return found->second;
  }

  const Crew& crew_;
  const MirrorPlan& plan_;
  Meter& meter_;
  RowConnection source_;
  std::map<ShardId, RowConnection> others_;
  std::string lines_;
  std::size_t metered_ = 0;
};

// False if the table was rewritten meanwhile, so that rows may have been missed, or met twice.
bool copy_part(std::list<Copier>& copiers, const MirrorPlan::Part& part, const Heap& heap) {
  std::atomic<std::int64_t> next = 0;
  std::atomic<bool> is_whole = true;
  together(copiers, [&](Copier& copier) {
    try {
      if (!copier.copy(part, heap, next)) is_whole = false;
    } catch (const Error&) {
      next = heap.runs();
      throw;
    }
  });
  return is_whole;
}

}  // namespace

void copy_parts(const Crew& crew, const MirrorPlan& plan, Connection& source,
                const std::string& snapshot, Meter& meter) {
  std::list<Copier> copiers;
  for (const MirrorPlan::Part& part : plan.parts) {
    const std::string& table = plan.tables[part.table].name;
    for (;;) {
      // Pages that a table gains from here on have no row of the snapshot.
      const Heap heap(source, table);
      while (std::ssize(copiers) < std::min(kCopiersPerShard, heap.runs())) {
        copiers.emplace_back(crew, plan, snapshot, meter);
      }
      if (copy_part(copiers, part, heap)) break;
      RowConnection target(crew, part.to);
      Meter unlimited(0);
      sweep_table(crew, target, table, part.keys, unlimited);
    }
  }
  for (Copier& copier : copiers) copier.end();
}

void sweep_table(const Crew& crew, Connection& shard, const std::string& table,
                 const std::string& keys, Meter& meter) {
  for (;;) {
    const Heap heap(shard, table);
    if (heap.runs() == 0) return;
    const Row sql =
        shard.query("SELECT shoal.spare_rows_sql($1, $2), shoal.row_size_sql($1)", {table, keys})
            .at(0);
    for (std::int64_t run = 0; run < heap.runs(); ++run) {
      std::int64_t bytes = 0;
      write_spare_rows(crew, shard, kMutedInHaste, [&](bool) {
        shard.run("SET LOCAL enable_seqscan = off");
        bytes = std::stoll(shard.value("SELECT shoal.delete_rows($1, $2, $3)",
                                       {table, Heap::in_run(run) + " AND " + *sql[0], *sql[1]}));
      });
      meter.pass(bytes, crew);
    }
    if (!heap.is_rewritten(shard)) return;
  }
}

}  // namespace shoal::mirror
