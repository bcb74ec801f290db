#pragma once

#include <string>
#include <vector>

#include "backend/id_batcher.h"
#include "catalog/effects.h"
#include "transaction/participants.h"

namespace shoal::executor {

struct Context;
struct Portal;

// Gives a session the currval and lastval of the ids that were drawn for it on other connections
// than its own.
class DrawnIds {
 public:
  void record(const backend::Ids& ids);
  void clear() { *this = {}; }
  // Its functions ask for such values, and only the session's own connection can answer them.
  bool needs_own_connection() const { return read_by_code_; }
  bool has_lost_values() const { return lost_values_; }

  // Call when `home` is otherwise ready for `sql`, a statement with these effects.
  Task<> before_statement(Context& context, const Portal& portal, transaction::Participant& home,
                          const catalog::Effects& effects, std::string_view sql);

 private:
  struct Latest {
    Oid sequence;
    std::int64_t value;
    bool contested = false;      // The session's connection may have drawn since...
    std::string older = "NULL";  // ...and has, if its currval is no longer this.
  };

  Task<> contest(backend::Connection& home);
  std::string as_argument() const;

  std::vector<Latest> latest_;  // Oldest first.
  std::uint64_t claim_ = 0;     // The `sequence_user` of a connection on which it may have drawn.
  bool read_by_code_ = false, lost_values_ = false;
};

// The values of the plan's `id_readings`, and then what puts them in its statement.
Task<Row> read_ids_ahead(Context& context, const Portal& portal);
void give_read_ids(Context& context, const Portal& portal, const transaction::Group& group,
                   const Row& values);

// Has the shards ask the router for the values of the next statement's calls of nextval.
void borrow_ids(Context& context, const transaction::Group& group);

// Leaves the next statement's triggers no currval but those of its only row, and of their own
// draws.
Task<> reset_recalled_ids(Context& context, const Portal& portal, const transaction::Group& group);

// Whether the session's ids can come from a transaction of their own.
bool may_draw_apart(Context& context);
// Draws in the session's own transaction on the home shard. No id is fresh.
Task<backend::Ids> draw_within(Context& context, const Portal& portal,
                               const catalog::IdSource& source, std::size_t count);
// Draws apart, and throws if that fails.
Task<backend::Ids> draw_apart(Context& context, const catalog::IdSource& source, std::size_t count);
// Draws apart where it can.
Task<backend::Ids> draw_ids(Context& context, const Portal& portal, const catalog::IdSource& source,
                            std::size_t count);

}  // namespace shoal::executor
