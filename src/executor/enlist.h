#pragma once

#include "executor/context.h"

// What must happen around any statement, by its effects.
namespace shoal::executor {

// The SQLSTATE for a plan that is older than the placement of tables. It never reaches a client.
using backend::kStalePlan;

// Brings `shards` into the transaction and gets them ready for the portal's statement.
Task<transaction::Group> enlist(Context& context, const Portal& portal, ShardSet shards);

// Likewise for home, where the query `sql` is to compute values for the portal's statement.
Task<transaction::Participant*> enlist_to_evaluate(Context& context, const Portal& portal,
                                                   std::string_view sql);

// For a portal on the shards.
// Where what is left of a statement is computed: on home, or elsewhere while that is down.
ShardId finisher_of(Context& context, const Portal& portal);

std::string new_portal_name(Context& context);

// Notes that the command tag proves a write, which spares a question at the commit.
void note_writes(transaction::Participant& member, std::string_view tag);

inline bool needs_follow_up(const planner::Plan& plan) {
  const auto& effects = plan.effects;
  return effects.changes_settings || effects.holds_state || effects.writes_reference;
}
// Spreads what the statement did on `origin` to settings and reference tables.
Task<> follow_up(Context& context, const Portal& portal, transaction::Participant& origin);

// Relays the answer that `member` is giving to the portal's statement.
Task<Outcome> relay_answer(Context& context, const Portal& portal, transaction::Participant& member,
                           std::string* hold = nullptr);
// Likewise, if `relay` may have taken the first of it.
Task<Outcome> relay_answer(Context& context, const Portal& portal, transaction::Participant& member,
                           Relay& relay);

}  // namespace shoal::executor
