#pragma once

#include <memory>

#include "backend/borrower.h"

namespace shoal::backend {

class Account;
class Usher;

// Keeps a statement waiting on one shard: see metastore/sql/turns.sql. A role's tickets for a shard
// share one connection, which is borrowed while there are any.
class Ticket {
 public:
  Ticket(Account& account, ShardId shard);
  Ticket(Ticket&&) noexcept = default;
  // Calls the statement off, unless it has gone on.
  ~Ticket();

  std::int64_t number() const { return number_; }
  // Returns once a statement with this ticket would wait; false if there is no connection for it.
  Task<bool> until_valid(Borrower& borrower) const;
  void admit();

 private:
  std::shared_ptr<Usher> usher_;
  std::int64_t number_;
  std::uint64_t round_;
  bool is_admitted_ = false;
};

}  // namespace shoal::backend
