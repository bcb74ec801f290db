#pragma once

#include "executor/context.h"
#include "executor/shipment.h"
#include "gather/plan.h"
#include "types/order.h"

namespace shoal::executor {

// A plan across shards, with what the home shard has said of its types.
struct Survey {
  gather::Plan plan;
  std::vector<ShippedColumns> inputs;
  std::vector<std::string> step_sql;  // By input. The arrays of one that is split come last.
  bool is_complete = false;           // Otherwise only the merge was surveyed.
  std::string finish_sql;
  // By key. Present if the router can run `plan.merge`.
  std::optional<std::vector<types::Order>> orders;

  // Names for prepared statements on the shards, which are worth having from the second run on.
  std::uint64_t merge_id = 0;
  std::uint64_t input_id = 0;
  bool has_run = false;
};

// Surveys the portal's statement, which has been described, unless that was done before. With
// `may_merge`, the finishing query is left out if the router can do without it.
Task<std::shared_ptr<Survey>> survey(Context& context, const Portal& portal, bool may_merge);

// Call before a statement that joins shipped rows. PostgreSQL would guess their numbers, and then
// choose nested loops without an index, or compile a query that is quick.
void plan_without_statistics(Context& context, transaction::Participant& member,
                             const Survey& survey);

// The name under which the shards are to prepare one of the survey's statements; 0 for none.
std::uint64_t prepared_id(const Survey& survey, const Portal& portal, std::uint64_t id);

}  // namespace shoal::executor
