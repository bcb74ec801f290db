#pragma once

#include <functional>

#include "backend/usher.h"
#include "executor/context.h"
#include "transaction/tally.h"

// A write changes its shards in their order, so that two cannot deadlock across shards. Its
// snapshots must make one cut all the same: see metastore/sql/turns.sql.
namespace shoal::executor {

// Sends a member of the group its whole exchange. It may be called again.
using Sender = std::function<void(std::size_t member)>;

// Needs a block. Call `begin` and `end` for each member in order, and read its answer in between.
class Turns {
 public:
  using Listener = std::function<void(std::size_t member, const wire::Message&)>;

  Turns(Context& context, const transaction::Group& group, Sender send)
      : context_(context), group_(group), send_(std::move(send)) {}

  // Starts the write everywhere, again and again until its snapshots make one cut. `hear` gets
  // what comes before the turns. Without this call, each shard takes its snapshot at its turn.
  Task<> line_up(Listener hear);
  Task<> begin(std::size_t member);
  void end(std::size_t member);

 private:
  Task<bool> get_tickets();
  void start(std::size_t member, std::int64_t ticket);
  // Of the members from `first` to before `last`. Says whether all that were read make a cut.
  Task<bool> read_tallies(std::size_t first, std::size_t last, bool passes_notices);
  Task<> call_off();

  Context& context_;
  const transaction::Group& group_;
  Sender send_;
  Listener hear_;  // Null unless the snapshots are checked.
  std::vector<backend::Ticket> tickets_;
  std::vector<transaction::Bracket> brackets_;
  bool all_wait_ = true;
};

// Runs a write whose answer is the client's, and adds up its counts. `hold` gives the place for a
// member's rows, or null to send them on. `finds_rows` is false if its snapshots do not matter.
Task<Outcome> relay_in_turns(Context& context, const Portal& portal,
                             const transaction::Group& group, bool finds_rows, Sender send,
                             const std::function<std::string*(std::size_t member)>& hold);

}  // namespace shoal::executor
