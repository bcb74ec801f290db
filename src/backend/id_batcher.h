#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "backend/connection.h"
#include "catalog/id_source.h"

namespace shoal::backend {

class Account;

struct Ids {
  Oid sequence = 0;
  std::vector<catalog::Id> list;
  // Of a draw of none: later ids above this will be fresh, unless the sequence is set back.
  std::optional<std::int64_t> floor;
};

// Draws the ids that one role's sessions are waiting for in one round trip to the home shard, in a
// transaction of its own. It draws none ahead, so ids come in the order of one server's.
class IdBatcher {
 public:
  explicit IdBatcher(Account& account);

  // Throws what the home shard said of the whole batch. It waits for no lock for long, as the
  // holder may be waiting for the borrower's own transaction.
  Task<Ids> draw(Borrower& borrower, ProfilePtr profile, catalog::IdSource source,
                 std::size_t count);

 private:
  struct Ticket {
    net::Signal* signal;  // Null once nobody waits.
    std::size_t count;
    std::optional<Ids> ids;
    std::optional<Error> failure;
  };
  using Tickets = std::deque<std::shared_ptr<Ticket>>;
  struct Queue {
    explicit Queue(net::Loop& loop) : server(loop) {}

    Borrower server;
    Tickets waiting;
    // The sessions that have drawn in this period and in the last.
    std::set<const Borrower*> drawers;
    std::size_t earlier_drawers = 0;

    bool is_worth_a_trip() const;
  };
  using Queues = std::map<std::pair<ProfilePtr, catalog::IdSource>, Queue>;

  Task<> serve(Queues::iterator entry);
  Task<> serve_batch(Queues::iterator entry);
  Task<Ids> ask(Borrower& borrower, const Queues::key_type& key, std::size_t count);

  Account& account_;
  Queues queues_;               // Each has a task that serves it, and removes it once it is idle.
  const std::uint64_t number_;  // Names its prepared statement, and it as a user of sequences.
};

}  // namespace shoal::backend
