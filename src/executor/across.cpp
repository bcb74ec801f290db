#include "executor/across.h"

#include <charconv>

#include "executor/actions.h"
#include "executor/clock.h"
#include "executor/enlist.h"
#include "executor/fetch.h"
#include "executor/merge.h"
#include "executor/residency.h"
#include "executor/steps.h"
#include "executor/supervision.h"
#include "executor/timing.h"

namespace shoal::executor {
namespace {

Task<Gathered> gather_surveyed(Context& context, const Portal& portal) {
  const auto surveyed = co_await survey(context, portal, false);
  reach_tier(context, surveyed->plan.is_partial ? 3 : 4);
  Parameters parameters(portal.bind.values, portal.statement->description->parameters);
  std::vector<Fetched> fetched = co_await fetch_inputs(context, portal, *surveyed);
  for (std::size_t input = 0; input < fetched.size(); ++input) {
    for (std::size_t column = 0; column < fetched[input].size(); ++column) {
      parameters.add(surveyed->inputs[input][column], std::move(fetched[input][column]));
    }
  }
  surveyed->has_run = true;
  co_return Gathered{surveyed, std::move(parameters)};
}

// Returns the home shard, with the finishing query bound there.
Task<transaction::Participant*> bind_finish(Context& context, Portal& portal, bool suspends) {
  const Gathered gathered = co_await gather_surveyed(context, portal);
  transaction::Participant& home =
      *co_await enlist_to_finish(context, portal, *gathered.survey, suspends);
  Request request{{gathered.survey->finish_sql, gathered.parameters.types()},
                  gathered.parameters.values(),
                  portal.bind.result_formats};
  if (suspends) {
    request.portal = portal.name_on_shards = new_portal_name(context);
    portal.open_on = {home.connection->shard()};
  }
  send_binding(*home.connection, portal.catalog(), request);
  if (!suspends) send_execution(*home.connection, portal.catalog(), request);
  home.connection->sync();
  co_return &home;
}

Task<Outcome> start(Context& context, Portal& portal, bool suspends) {
  // The finishing query's functions would read the home shard later than its rows were gathered.
  if (portal.plan().may_read_home_in_code && !portal.plan().effects.writes && portal.alone)
    context.transaction.open_repeatable();
  if (suspends) context.transaction.open_implicit();
  co_await describe_portal(context, portal);
  admit_fan_out(context);
  const auto surveyed = co_await survey(context, portal, true);
  if (surveyed->plan.ends_in_write) {
    reach_tier(context, 4);
    send_description(context, portal);
    co_return co_await run_write(context, portal, *surveyed);
  }
  if (auto merger = Merger::make(surveyed, portal)) {
    co_await merger->open(context, portal, suspends);
    surveyed->has_run = true;
    send_description(context, portal);
    if (!suspends) co_return co_await merger->send(context, portal);
    portal.merger = std::move(merger);
    co_return Outcome{};
  }
  transaction::Participant& home = *co_await bind_finish(context, portal, suspends);
  send_description(context, portal);
  Outcome outcome;
  try {
    outcome = co_await relay_answer(context, portal, home);
  } catch (Error& error) {
    error.erase('P');  // It counts in a text that the client did not send.
    throw;
  }
  if (!suspends && needs_follow_up(portal.plan())) co_await follow_up(context, portal, home);
  co_return outcome;
}

// A literal that is not valid for its type has failed as a parameter.
void blame_literal(Error& error, const Context& context, const Portal& portal) {
  constexpr std::string_view kParameter = "portal parameter $";
  const std::string_view where = error.get('W');
  const std::size_t at = where.rfind(kParameter);
  if (at == std::string_view::npos) return;
  std::size_t number = 0;
  std::from_chars(where.begin() + at + kParameter.size(), where.end(), number);
  if (number == 0 || number > portal.bind.values.size()) return;
  error.erase('W');
  const char* const value = portal.bind.values[number - 1].bytes->data();
  const std::string_view text = portal.lifted_from;
  if (std::less()(value, text.data()) || !std::less()(value, text.data() + text.size())) return;
  // The value begins after its quote.
  const auto position =
      types::count_characters(text.substr(0, static_cast<std::size_t>(value - text.data())),
                              context.transaction.profile()->get("client_encoding"));
  error.set('P', std::to_string(position));
}

}  // namespace

Task<> describe_portal(Context& context, Portal& portal) {
  start_statement_clock(context, true);
  // Statements of one shape share a survey, once the client's own text has proved sound.
  const PlannedPtr shape = portal.lifted_from.empty() ? nullptr : portal.statement;
  if (shape && (!shape->has_valid_shape || clock_use(portal).literal)) {
    portal.statement = co_await context.statements.plan(portal.lifted_from);
    portal.lifted_from = {};
    portal.bind.values.clear();
  }
  co_await context.statements.describe(*portal.statement);
  if (shape) shape->has_valid_shape = shape->is_exact_lift;
  context.client.acknowledge_parse();
  const std::vector<Oid>& types = portal.statement->description->parameters;
  if (portal.simple && portal.lifted_from.empty() && !types.empty())
    throw Error("42P02", "there is no parameter $1");
  check_count(portal.bind, types.size());
  for (std::size_t i = 0; i < types.size(); ++i) portal.bind.values[i].type = types[i];
}

void send_description(Context& context, const Portal& portal) {
  const std::string& rows = portal.statement->description->rows;
  if (!context.client.owes_description || rows.empty() || portal.bind.result_formats.empty()) {
    return context.client.describe(rows);
  }
  context.client.describe(wire::with_formats(rows, portal.bind.result_formats));
}

Task<transaction::Participant*> enlist_to_finish(Context& context, const Portal& portal,
                                                 const Survey& survey, bool suspends) {
  transaction::Participant* home =
      (co_await enlist(context, portal, {finisher_of(context, portal)})).front();
  forbid_spills(context, portal, *home, suspends);
  if (survey.inputs.size() > 1) plan_without_statistics(context, *home, survey);
  co_return home;
}

Task<Gathered> gather_rows(Context& context, Portal& portal) {
  co_await describe_portal(context, portal);
  admit_fan_out(context);
  co_return co_await gather_surveyed(context, portal);
}

Task<> open_across(Context& context, Portal& portal) {
  co_await start(context, portal, true);
  portal.state = Portal::State::suspended;
}

Task<Outcome> run_across(Context& context, Portal& portal) {
  try {
    if (portal.max_rows == 0 || portal.plan().is_write)
      co_return co_await start(context, portal, false);
  } catch (Error& error) {
    if (!portal.lifted_from.empty()) blame_literal(error, context, portal);
    throw;
  }
  co_await open_across(context, portal);
  co_return co_await resume(context, portal);
}

}  // namespace shoal::executor
