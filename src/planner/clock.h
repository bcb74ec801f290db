#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "planner/planner.h"
#include "sql/statement.h"

// Rewrites a statement so that it reads a given time instead of its shard's clock.
namespace shoal::planner {

class Request;

// In ISO 8601, in the session's time zone. An empty one leaves the shard's own.
struct Instants {
  std::string transaction;
  std::string statement;
};

ClockUse find_clock_use(const sql::Statement& statement, const Request& request);
// Judges by words alone, and errs towards true.
bool mentions_clock(std::string_view sql);
// 'now', 'today', 'tomorrow' or 'yesterday'.
bool is_clock_word(std::string_view literal);

// Nothing if the text needs no change, or is not one statement that runs a query. Views that read
// the clock are replaced by their queries, and such defaults are spelled out. Throws 0A000 where
// that would change the meaning. A COPY gets those columns first in its list, if `fills_copy`.
std::optional<Piece> pin_clock(std::string_view text, const Context& context,
                               const Instants& instants, bool fills_copy = false);

// Likewise spells out the ids that SET or MERGE would leave to a sharded table's defaults, so that
// a shard other than home can borrow them.
std::optional<Piece> spell_id_defaults(std::string_view text, const Context& context);

// What the data of such a COPY needs.
struct CopyDefaults {
  copy::Layout layout;
  std::vector<std::string> columns;
  std::string query;  // Gives their values, once its own clock is pinned.
};
std::optional<CopyDefaults> find_copy_defaults(std::string_view text, const Context& context,
                                               const Instants& instants);

}  // namespace shoal::planner
