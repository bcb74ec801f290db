// The last step of a write across shards, whose answer is the client's.

#include <algorithm>

#include "executor/actions.h"
#include "executor/enlist.h"
#include "executor/large_text.h"
#include "executor/residency.h"
#include "executor/turns.h"
#include "executor/upsert.h"

namespace shoal::executor {

Task<> write_shares(Context& context, Portal& portal, const Survey& survey, Steps::Shares shares) {
  const std::size_t last = survey.inputs.size() - 1;
  ShardSet shards;
  for (const Steps::Share& share : shares.list) shards.push_back(share.shard);
  const transaction::Group group = co_await enlist(context, portal, shards);
  for (transaction::Participant* member : group) forbid_spills(context, portal, *member);
  if (is_large(survey.step_sql[last])) co_await edit_ahead(context, group, survey.step_sql[last]);

  const gather::Step& step = *survey.plan.inputs[last].step;
  const auto send = [&](std::size_t member) {
    const Parameters& parameters = shares.list[member].parameters;
    send_request(*group[member]->connection, portal.catalog(),
                 {{survey.step_sql[last], parameters.types()},
                  parameters.values(),
                  portal.bind.result_formats},
                 context.client);
  };
  std::vector<std::string> returned(group.size());
  const auto hold = [&](std::size_t member) { return &returned[member]; };
  portal.tag = (co_await relay_in_turns(context, portal, group, step.finds_rows, send, hold)).tag;

  std::vector<std::size_t> row_pieces;
  if (step.keeps_order && wire::tag_count(portal.tag) == shares.owners.size()) {
    for (const ShardId owner : shares.owners) {
      row_pieces.push_back(
          static_cast<std::size_t>(std::ranges::lower_bound(shards, owner) - shards.begin()));
    }
  }
  portal.held_rows = in_source_order({returned.begin(), returned.end()}, row_pieces);
  if (needs_follow_up(portal.plan())) co_await follow_up(context, portal, *group.front());
}

Task<Outcome> run_write(Context& context, Portal& portal, const Survey& survey) {
  const std::size_t last = survey.inputs.size() - 1;
  Steps steps(context, portal, survey);
  co_await steps.run_until(last);
  if (survey.plan.inputs[last].step->conflict_sql.empty()) {
    co_await write_shares(context, portal, survey, steps.shares_of(last));
  } else {
    co_await upsert(context, portal, survey, steps);
  }
  co_return co_await send_held_rows(context, portal);
}

}  // namespace shoal::executor
