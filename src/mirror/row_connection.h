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

// What to run in place of a query of the table, so that no code of its owner's runs as a superuser.
// `columns` defines those of the result, and nothing stands for the table's stored ones.
std::string safe_reading(Connection& shard, const std::string& table,
                         const std::optional<std::string>& columns, const std::string& query);

}  // namespace shoal::mirror
