#pragma once

#include "executor/survey.h"

// Queries whose answer has to be put together from several shards.
namespace shoal::executor {

Task<Outcome> run_across(Context& context, Portal& portal);
// Takes its snapshots, and leaves it suspended before its first row.
Task<> open_across(Context& context, Portal& portal);

// The finishing query, with all the rows that it needs. It may run on any shard.
struct Gathered {
  std::shared_ptr<const Survey> survey;
  Parameters parameters;
};
Task<Gathered> gather_rows(Context& context, Portal& portal);
// Gets the home shard ready for the finishing query.
Task<transaction::Participant*> enlist_to_finish(Context& context, const Portal& portal,
                                                 const Survey& survey, bool suspends = false);

// The home shard reports any fault in the client's own text, and says what its columns are.
Task<> describe_portal(Context& context, Portal& portal);
void send_description(Context& context, const Portal& portal);

}  // namespace shoal::executor
