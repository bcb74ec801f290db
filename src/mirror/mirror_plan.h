#pragma once

#include <map>
#include <string>
#include <vector>

#include "changes/stream.h"
#include "mirror/mirrored_table.h"
#include "mirror/row_connection.h"
#include "placement/key_set.h"

namespace shoal::mirror {

// What one mirror carries, and where to. Its texts are in the servers' encoding.
struct MirrorPlan {
  struct Target {
    ShardId shard;
    std::map<std::string, placement::KeySet> keys;  // By keyspace.
  };

  // The rows of one table that have yet to leave for one shard.
  struct Part {
    std::size_t table;
    ShardId to;
    std::string keys;  // A shoal.key_set.
    std::string condition;
  };

  MirrorPlan(Connection& source, std::int64_t mirror, ShardId shard);

  std::int64_t id;
  ShardId from;
  std::string name;  // Of its slot and its publication.
  std::vector<MirroredTable> tables;
  std::vector<Target> targets;
  std::vector<Part> parts;
};

// Its values have the texts that they have on a RowConnection.
changes::Stream open_stream(const Crew& crew, ShardId shard);

// Begins a transaction that reads an exported snapshot.
void import_snapshot(Connection& shard, const std::string& snapshot);

// Runs one of a table's statements, as its owner if need be, by that function of schema shoal.
Rows run_on_rows(Connection& shard, const MirroredTable& table,
                 const MirroredTable::Statement& statement, Tuples rows,
                 std::string_view function = "run_for_mirror");

}  // namespace shoal::mirror
