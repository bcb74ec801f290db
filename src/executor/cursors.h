#pragma once

#include <map>
#include <memory>
#include <string>

#include "executor/plan_cache.h"
#include "transaction/transaction.h"

namespace shoal::executor {

class CursorStream;
struct Passages;

struct Cursor {
  ShardId shard = kHomeShard;  // Has it under its own name, unless there is a `stream`.
  bool hold = false;
  bool binary = false;
  // Of the client's query, if that reads several shards.
  std::shared_ptr<const Description> description;
  std::shared_ptr<CursorStream> stream;  // If its rows stay on the shards until they are fetched.
  std::shared_ptr<const Passages> passages;  // If it also locks them then.

  // When it was declared.
  std::uint64_t transaction = 0;
  std::uint64_t moment = 0;
};

// The cursors that a client has declared.
class Cursors {
 public:
  explicit Cursors(transaction::Transaction& transaction) : transaction_(transaction) {}

  // Throws if the session may declare no more.
  void require_room() const;
  void add(const std::string& name, Cursor cursor);
  // Null if there is none, or its transaction is over.
  const Cursor* find(std::string_view name) const;
  ShardId shard_of(std::string_view name) const;

  void remove(std::string_view name);
  void remove_since(std::uint64_t moment);
  // Call between transactions.
  void remove_ended();
  void clear() { by_name_.clear(); }

 private:
  transaction::Transaction& transaction_;
  std::map<std::string, Cursor, std::less<>> by_name_;
};

}  // namespace shoal::executor
