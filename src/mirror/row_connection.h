#pragma once

#include "mirror/crew.h"

namespace shoal::mirror {

// A connection on which a value has the same text as on every other shard, in the servers'
// encoding, and that text loses nothing. Opening one costs more than most steps of a small job, so
// one that ends outside a transaction is left with its crew for the next.
class RowConnection : public Connection {
 public:
  RowConnection(const Crew& crew, ShardId shard);
  RowConnection(RowConnection&&) = default;
  ~RowConnection();

 private:
  std::shared_ptr<IdleConnections> idle_;
  ShardId shard_;
};

// SQL that gives a connection of another kind the same settings.
extern const char* const kRowSettings;

}  // namespace shoal::mirror
