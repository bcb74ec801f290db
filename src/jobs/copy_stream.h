#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "changes/event.h"
#include "changes/stream.h"
#include "jobs/shards.h"

namespace shoal::jobs {

// The texts of a row's primary key, as mirror::lists_of spells them.
using Identity = std::string;

// What a shard's log has told of the sources of second copies, which go by their ids.
struct CopyNews {
  std::map<std::string, std::vector<Identity>> changed;
  std::set<std::string> truncated;
  std::vector<std::uint32_t> xids;  // Of the transactions that did it.
  bool has_more = false;
};

// Reads a shard's slot, only to learn which rows have changed. It has no thread of its own.
class CopyStream {
 public:
  // `tables` are the shard's rows of shoal.copied_table.
  CopyStream(const Crew& crew, ShardId shard, Connection& connection, Rows tables);

  const Rows& tables() const { return tables_; }
  // Some of what has arrived, without waiting.
  CopyNews read();
  // The transactions that committed before this have been read whole.
  changes::Lsn received() const { return received_; }
  // Must be called every few seconds. With `is_applied`, the shard may forget what has been read.
  void confirm(bool is_applied);

 private:
  struct Watcher {
    std::vector<std::string> names;
    std::vector<std::size_t> columns;  // Where the log has those.
  };

  void take(const changes::Begin& begin);
  void take(const changes::Commit& commit);
  void take(const changes::Keepalive& keepalive);
  void take(const changes::Note& note);
  void take(const changes::Relation& relation);
  void take(const changes::Change& change);
  void take(const changes::Truncate& truncate);
  void take(changes::Ignored) {}
  void note_transaction();

  Rows tables_;
  std::map<Oid, std::map<std::string, Watcher>> watchers_;  // By table, and then by copy.
  changes::Stream stream_;
  std::string prefix_;
  CopyNews news_;
  std::optional<std::uint32_t> xid_;
  int mutes_ = 0;
  changes::Lsn received_ = 0;
  changes::Lsn applied_ = 0;
};

// Makes all commits durable, and gives positions past them, by shard. A shard's crash could take
// back an asynchronous commit that a copy already has, so this comes before any progress is stored.
std::vector<changes::Lsn> flush_logs(Shards& shards);

}  // namespace shoal::jobs
