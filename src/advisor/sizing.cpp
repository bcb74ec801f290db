#include "advisor/sizing.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "advisor/wording.h"
#include "base/sizes.h"

namespace shoal::advisor {
namespace {

constexpr double kHour = 3600;
constexpr double kMonth = 30.44 * 24 * kHour;

std::size_t shards_for(double demand, double capacity) {
  constexpr double kRounding = 1e-9;
  return static_cast<std::size_t>(std::max(1.0, std::ceil(demand / capacity - kRounding)));
}

std::string summarize(const Sizing& sizing, const Load& load, const Capacity& capacity) {
  std::vector<std::string> demands;
  if (load.bytes) {
    demands.push_back(fmt::format("{}, at {} a shard, need {}.", format_bytes(*load.bytes),
                                  format_bytes(capacity.bytes), whole(sizing.for_storage)));
  }
  if (load.writes) {
    demands.push_back(fmt::format("{} a second, at {} a shard, need {}.",
                                  counted(*load.writes, "write"), whole(capacity.writes),
                                  whole(sizing.for_writes)));
  }
  if (load.growth) {
    demands.push_back(fmt::format("Growing by {} a month, it needs {} in a year.",
                                  format_bytes(*load.growth), whole(sizing.in_a_year)));
  }
  const std::string answer =
      sizing.needed > 1      ? fmt::format("Yes: it needs {} shards.", whole(sizing.needed))
      : sizing.in_a_year > 1 ? "Soon: one server is enough today, but not for a year."
      : !load.bytes          ? "Not for its writes: one server is enough."
      : load.writes          ? "Not yet: one server is enough."
                             : "Not for its size: one server is enough.";
  return fmt::format("{} {}", answer, fmt::join(demands, " "));
}

std::string index_advice(const Database& database) {
  constexpr double kManyScans = 100, kLongScan = 10'000, kNotableShare = 0.02;
  std::string advice;
  double unused = 0;
  for (std::size_t named = 0; const Table& table : database.tables) {
    unused += table.unused_index_bytes;
    if (table.scans < kManyScans || table.scanned_rows < kLongScan * table.scans || ++named > 3)
      continue;
    advice += fmt::format("{} was scanned {} times without an index, {} rows at a time. ",
                          table.label, whole(table.scans), whole(table.scanned_rows / table.scans));
  }
  if (unused > kNotableShare * database.bytes && database.counted_seconds > 24 * kHour) {
    advice += fmt::format("Indexes that this server has not used take {}. ", format_bytes(unused));
  }
  return advice + "A missing index looks like a lack of capacity, and an unused one slows writes.";
}

std::string archive_advice(const Database& database) {
  constexpr std::string_view kGeneral = "Moving old rows out shrinks tables, indexes and backups.";
  for (const Table& table : database.tables) {
    if (table.bytes < database.bytes / 4 || table.rows == 0) break;
    auto date = std::ranges::find_if(table.columns, [](const Column& column) {
      return column.is_moment() && column.is_stamped;
    });
    if (date == table.columns.end()) date = std::ranges::find_if(table.columns, &Column::is_moment);
    if (date == table.columns.end()) continue;
    return fmt::format("{} is {} of the data, and {} may tell its old rows. {}", table.label,
                       percent(table.bytes / database.bytes), date->name, kGeneral);
  }
  return std::string(kGeneral);
}

}  // namespace

Sizing size_cluster(const Load& load, const Capacity& capacity) {
  Sizing sizing{.for_storage = shards_for(load.bytes.value_or(0), capacity.bytes),
                .for_writes = shards_for(load.writes.value_or(0), capacity.writes)};
  sizing.needed = std::max(sizing.for_storage, sizing.for_writes);
  sizing.in_a_year =
      std::max(sizing.needed,
               shards_for(load.bytes.value_or(0) + 12 * load.growth.value_or(0), capacity.bytes));
  sizing.verdict = sizing.needed > 1 ? "now" : sizing.in_a_year > 1 ? "soon" : "not_yet";
  sizing.summary = summarize(sizing, load, capacity);
  return sizing;
}

Load measure_load(Load given, const Database& database, bool is_watched) {
  if (!given.bytes) given.bytes = database.bytes;
  // A standby does not count what it replays. A short count may be that of loading the data.
  if (database.is_standby || (database.counted_seconds < kHour && !is_watched)) return given;
  double writes = 0, growth = 0;
  for (const Table& table : database.tables) {
    writes += table.writes();
    // TRUNCATE counts no deletes, and inserts count even if they were rolled back.
    const double added = std::min(table.inserted - table.deleted, table.rows);
    if (table.rows > 0) growth += added * table.bytes / table.rows;
  }
  if (!given.writes) given.writes = writes / database.counted_seconds;
  if (!given.growth) given.growth = std::max(0.0, growth) * kMonth / database.counted_seconds;
  return given;
}

std::vector<Remedy> cheaper_fixes(const Database& database, std::optional<double> read_share) {
  const std::string reads =
      read_share ? fmt::format("{} of the calls only read. ", percent(*read_share)) : "";
  return {{"Indexes", index_advice(database)},
          {"A bigger machine",
           "It needs no change to the application. Give what it would bear as --shard-size and "
           "--shard-writes."},
          {"Replicas", reads + "Replicas take reads off a server, but neither writes nor size."},
          {"Archiving", archive_advice(database)}};
}

double chance_of_slow_shard(std::size_t shards, double slow_share) {
  return 1 - std::pow(1 - slow_share, static_cast<double>(shards));
}

}  // namespace shoal::advisor
