#pragma once

#include <forward_list>
#include <string>

#include "executor/plan_cache.h"
#include "wire/protocol.h"

namespace shoal::executor {

class Merger;

// A statement with its parameters, and how far it has run. It borrows from itself: never move it.
struct Portal {
  enum class State { fresh, suspended, done, failed };

  Portal() = default;
  Portal(const Portal&) = delete;

  const planner::Plan& plan() const { return statement->plan; }
  const catalog::Catalog& catalog() const { return *statement->catalog; }
  // What the client wrote.
  std::string_view text() const { return lifted_from.empty() ? statement->sql : lifted_from; }

  PlannedPtr statement;
  std::string_view lifted_from;  // The simple query whose literals the parameters are.
  bool simple = false;           // It came as a simple query, and goes on as one.
  bool named_statement = false;
  std::string message;  // Owns what `bind` points at.
  wire::Bind bind;
  std::forward_list<std::string> own_values;  // Those of `bind` that the router has replaced.

  // Of the Execute in hand.
  std::uint32_t max_rows = 0;
  bool alone = false;  // It is a whole transaction.

  State state = State::fresh;
  std::uint64_t transaction = 0;
  std::uint64_t moment = 0;  // Of its Bind.
  std::string tag;
  // While suspended: either shards that have a portal open, or rows that the router holds.
  ShardSet open_on;
  std::string name_on_shards;
  std::shared_ptr<Merger> merger;  // Of those portals, if their rows are sorted.
  std::string held_rows;
  std::size_t held_sent = 0;
};

struct Outcome {
  enum class End { complete, suspended, empty };

  std::string tag;
  End end = End::complete;
  std::uint64_t rows = 0;  // DataRow messages.

  // Whether any were returned or changed.
  bool has_rows() const { return rows > 0 || end == End::suspended || wire::tag_count(tag) > 0; }
};

}  // namespace shoal::executor
