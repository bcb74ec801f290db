// EXPLAIN of a statement on sharded tables: its route, above the shards' own plans.

#include <fmt/core.h>

#include <algorithm>

#include "executor/across.h"
#include "executor/actions.h"
#include "executor/enlist.h"
#include "executor/executor.h"
#include "executor/fan_out.h"
#include "executor/lookup.h"
#include "executor/merge.h"
#include "executor/replica_reads.h"
#include "executor/report.h"
#include "executor/supervision.h"

namespace shoal::executor {
namespace {

using namespace wire::from_server;
using Format = planner::Explain::Format;
using Step = Report::Step;
using Visit = Report::Visit;
using transaction::Group;

// A shard prints gathered rows into its plan. Past this size, the finishing query runs without
// EXPLAIN.
constexpr std::size_t kMostPrintedBytes = 16 << 20;
// Without real rows, a query is planned over NULLs: so many at most, for each input.
constexpr std::size_t kMostStandIns = 1'000'000;
constexpr double kRowsWithoutEstimate = 1000;
constexpr std::string_view kWrite = "Write";  // The title of a step that always comes last.
constexpr std::string_view kNull = "\xFF\xFF\xFF\xFF";

double milliseconds(net::Clock::duration time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

std::optional<double> total(const Step& step, std::optional<double> Figures::* figure) {
  std::optional<double> sum;
  for (const Visit& visit : step.visits) {
    if (const auto value = visit.figures.*figure) sum = sum.value_or(0) + *value;
  }
  return sum;
}

// A plan shows each array that its statement was given, as a literal.
void hide_shipped_rows(Step& step) {
  constexpr std::string_view kOpening = "unnest('{";
  for (Visit& visit : step.visits) {
    std::string shorter;
    std::string_view rest = visit.plan;
    for (std::size_t at = 0; (at = rest.find(kOpening)) != std::string_view::npos;) {
      shorter.append(rest.substr(0, at + kOpening.size())).append("...}");
      at = rest.find('\'', at + kOpening.size());
      while (at != std::string_view::npos && rest.substr(at).starts_with("''"))
        at = rest.find('\'', at + 2);
      rest.remove_prefix(std::min(at, rest.size()));
    }
    visit.plan = std::move(shorter.append(rest));
  }
}

// While it lasts, the shards' work is recorded and no row reaches the client.
class Recording {
 public:
  Recording(Context& context, backend::Trace& trace) : context_(context) {
    context.borrower.trace = &trace;
    context.client.discards_rows = true;
  }
  Recording(const Recording&) = delete;
  ~Recording() {
    context_.borrower.trace = nullptr;
    context_.client.discards_rows = false;
  }

 private:
  Context& context_;
};

class Explainer {
 public:
  // `inner` is the explained statement, described and bound.
  Explainer(Context& context, const Portal& outer, const planner::Explain& explain, Portal& inner)
      : context_(context), outer_(outer), explain_(explain), inner_(inner) {}

  Task<std::string> run() {
    const auto* routed = std::get_if<planner::Routed>(&inner_.plan().action);
    const auto* insert = std::get_if<planner::Insert>(&inner_.plan().action);
    const auto* cursor = std::get_if<planner::UseCursor>(&inner_.plan().action);
    const Values values = inner_.bind.values;
    if (routed != nullptr) {
      ShardSet shards = routed->route->shards(values);
      if (auto lookup = co_await route_of_lookup(context_, inner_, *routed, shards)) {
        co_await explain_lookup(std::move(*lookup));
      } else if (routed->is_obstructed(shards)) {
        report_.reason = "no shard alone can run " + routed->obstacle;
        co_await explain_across();
      } else {
        co_await explain_unchanged(std::move(shards), routed->adds_up);
      }
    } else if (insert != nullptr) {
      if (const auto shard = insert->route->whole(values)) {
        co_await explain_unchanged({*shard}, false);
      } else {
        co_await explain_split(*insert->route);
      }
    } else if (cursor != nullptr) {
      co_await explain_unchanged({context_.statements.cursors.shard_of(cursor->name)}, false);
    } else {
      throw unsupported("cannot explain this kind of statement", "Explain its query instead.");
    }
    if (explain_.format == Format::other || !inner_.plan().effects.uses_sharded) {
      co_return report_.steps.front().visits.front().plan;
    }
    const std::vector<std::string> visited = report_.shards();
    for (const ShardId shard : context_.participants().replicas.shards()) {
      const std::string& name = inner_.catalog().shards[shard].name;
      if (std::ranges::count(visited, name) > 0) report_.replicas.push_back(name);
    }
    for (const Step& step : report_.steps) {
      if (const auto cost = total(step, &Figures::cost))
        report_.figures.cost = report_.figures.cost.value_or(0) + *cost;
    }
    co_return explain_.format == Format::json ? to_json(report_) : to_text(report_);
  }

 private:
  // The shards get the client's statement, so with ANALYZE each can run it under EXPLAIN.
  Task<> explain_unchanged(ShardSet shards, bool adds_up) {
    report_.method = "one shard";
    if (shards.size() > 1)
      set_route(2, adds_up ? "added by the router" : "concatenated by the router");
    const Group group = co_await enlist(context_, explain_.runs ? inner_ : outer_, shards);
    const auto start = net::Clock::now();
    const Step& step = report_.steps.emplace_back(co_await ask(
        "Statement", group, explain_.command, inner_.text(), client_parameters(), explain_.runs));
    Figures& figures = report_.figures;
    figures.estimated_rows = total(step, &Figures::estimated_rows);
    figures.rows = total(step, &Figures::rows);
    if (adds_up && figures.estimated_rows) figures.estimated_rows = 1;
    if (adds_up && figures.rows) figures.rows = 1;
    note_time(start);
    if (group.size() == 1) report_.execution_milliseconds.reset();  // The shard's plan has it.
    if (explain_.runs && needs_follow_up(inner_.plan()))
      co_await follow_up(context_, inner_, *group.front());
  }

  Task<> explain_lookup(LookupRoute route) {
    set_route(route.shards.size() > 1 ? 2 : 1, std::move(route.method));
    report_.reason = std::move(route.reason);
    co_await add_plan("Statement", std::move(route.shards), inner_.text());
    report_.figures.estimated_rows = report_.steps.back().visits.front().figures.estimated_rows;
    if (explain_.runs) co_await run_recorded();
  }

  Task<> explain_split(const planner::InsertRoute& route) {
    set_route(2, "rows split by the router");
    const auto evaluation = route.evaluation(inner_.bind.values);
    if (evaluation || !route.draws().empty()) {
      // To learn the shards would be to draw from sequences.
      report_.reason = "the home shard computes values first, and the keys then decide the shards";
      if (evaluation) co_await add_plan("Values", {kHomeShard}, evaluation->sql);
      co_await add_plan("Statement, as if whole", {kHomeShard}, inner_.text());
      report_.figures.estimated_rows = total(report_.steps.back(), &Figures::estimated_rows);
    } else {
      const auto split = route.split(inner_.bind.values, {}, {});
      for (const auto& [shard, piece] : split.pieces) {
        co_await add_plan("Piece", {shard}, piece.sql);
        if (const auto rows = total(report_.steps.back(), &Figures::estimated_rows))
          report_.figures.estimated_rows = report_.figures.estimated_rows.value_or(0) + *rows;
      }
    }
    if (explain_.runs) co_await run_recorded();
  }

  Task<> explain_across() {
    check_format();
    if (explain_.runs) admit_fan_out(context_);
    supervise(context_);
    auto surveyed = co_await survey(context_, inner_, true);
    if (const auto merger = Merger::make(surveyed, inner_)) {
      const std::vector<ShardId> order = merger->shards(inner_);
      set_route(
          2, merger->takes_turns() ? "read in the order of their ranges" : "merged by the router");
      co_await add_plan("Sorted input", shards_of(surveyed->plan.inputs.front()),
                        surveyed->plan.merge->sql);
      std::ranges::sort(report_.steps.back().visits, {}, [&](const Visit& visit) {
        return std::ranges::find_if(
            order, [&](ShardId id) { return inner_.catalog().shards[id].name == visit.shard; });
      });
      if (const auto rows = total(report_.steps.back(), &Figures::estimated_rows))
        report_.figures.estimated_rows = merger->rows_on_page(*rows);
      if (explain_.runs) co_await run_recorded();
      co_return;
    }
    surveyed = co_await survey(context_, inner_, false);
    const gather::Plan& plan = surveyed->plan;
    if (plan.ends_in_write) {
      set_route(4, "rows gathered, and written by their shards");
    } else if (plan.is_partial) {
      set_route(3, "partial results, finished on one shard");
    } else {
      set_route(4, "tables gathered, finished on one shard");
    }
    for (std::size_t input = 0; input < plan.inputs.size(); ++input)
      co_await add_input(*surveyed, input);
    if (plan.ends_in_write) {
      report_.figures.estimated_rows = total(report_.steps.back(), &Figures::estimated_rows);
      if (explain_.runs) co_await run_recorded();
    } else if (explain_.runs) {
      co_await gather_and_finish();
    } else {
      co_await add_finish(*surveyed, stand_ins(*surveyed, plan.finish), false);
    }
  }

  // Input n becomes the report's step n.
  Task<> add_input(const Survey& survey, std::size_t number) {
    const gather::Input& input = survey.plan.inputs[number];
    const bool is_result = survey.plan.ends_in_write && number + 1 == survey.plan.inputs.size();
    std::string title = is_result ? std::string(kWrite) : fmt::format("Input {}", number + 1);
    if (!input.step) co_return co_await add_plan(std::move(title), shards_of(input), input.sql);
    const gather::Step& step = *input.step;
    const Group group =
        co_await enlist(context_, outer_, step.split ? step.keyspace->shards : shards_of(input));
    const Parameters parameters = stand_ins(survey, step.sql, step.split, group.size());
    report_.steps.push_back(co_await ask(std::move(title), group, explain_.planning_with_rows,
                                         survey.step_sql[number], parameters, false));
    hide_shipped_rows(report_.steps.back());
  }

  Task<> gather_and_finish() {
    const auto start = net::Clock::now();
    backend::Trace trace;
    std::optional<Recording> recording(std::in_place, context_, trace);
    const Gathered gathered = co_await gather_rows(context_, inner_);
    recording.reset();
    add_runs(trace);
    const Survey& survey = *gathered.survey;
    std::size_t size = 0;
    for (const Value& value : gathered.parameters.values()) size += value.bytes.value_or("").size();
    if (size <= kMostPrintedBytes) {
      co_await add_finish(survey, gathered.parameters, true);
    } else {
      co_await add_finish(survey, stand_ins(survey, survey.plan.finish), false);
      co_await finish_recorded(gathered);
    }
    note_time(start);
    if (needs_follow_up(inner_.plan()))
      co_await follow_up(context_, inner_, *co_await context_.participants().join(kHomeShard));
  }

  Task<> add_finish(const Survey& survey, const Parameters& parameters, bool runs) {
    const Group home{co_await enlist_to_finish(context_, runs ? inner_ : outer_, survey)};
    Step& step = report_.steps.emplace_back(co_await ask(
        "Finish", home, runs ? explain_.command_with_rows : explain_.planning_with_rows,
        survey.finish_sql, parameters, runs));
    hide_shipped_rows(step);
    report_.figures = {.estimated_rows = total(step, &Figures::estimated_rows),
                       .rows = total(step, &Figures::rows)};
  }

  Task<> finish_recorded(const Gathered& gathered) {
    transaction::Participant& home = *co_await enlist_to_finish(context_, inner_, *gathered.survey);
    backend::Trace trace;
    const Recording recording(context_, trace);
    send_request(
        *home.connection, inner_.catalog(),
        {{gathered.survey->finish_sql, gathered.parameters.types()}, gathered.parameters.values()},
        context_.client);
    report_.figures.rows =
        static_cast<double>((co_await relay_answer(context_, inner_, home)).rows);
    add_runs(trace);
  }

  // Parameters for `sql`. PostgreSQL takes an array's length for its rows, so each is as long as
  // the shards have estimated. The input that is `split` comes last, and is shared so many `ways`.
  Parameters stand_ins(const Survey& survey, const gather::Template& sql,
                       std::optional<std::size_t> split = {}, std::size_t ways = 1) const {
    Parameters parameters = client_parameters();
    const auto add = [&](std::size_t input, std::size_t shares) {
      const ShippedColumns& columns = survey.inputs[input];
      const double estimate =
          total(report_.steps[input], &Figures::estimated_rows).value_or(kRowsWithoutEstimate);
      for (const ShippedColumn& column : columns) {
        const std::size_t most = kMostStandIns / columns.size();
        Array array(column);
        while (array.size() < most && static_cast<double>(array.size() * shares) < estimate)
          array.add(kNull);
        parameters.add(column, std::move(array));
      }
    };
    for (const std::size_t input : sql.inputs()) {
      if (input != split) add(input, 1);
    }
    if (split) add(*split, ways);
    return parameters;
  }

  // Runs the statement just as it would run without EXPLAIN.
  Task<> run_recorded() {
    const auto start = net::Clock::now();
    backend::Trace trace;
    const Recording recording(context_, trace);
    const Outcome outcome = co_await execute(context_, inner_);
    report_.figures.rows = static_cast<double>(wire::tag_count(outcome.tag).value_or(0));
    note_time(start);
    add_runs(trace);
  }

  // What was sent as planned joins its step. The rest makes steps of its own.
  void add_runs(const backend::Trace& trace) {
    std::size_t added = 0;
    for (const backend::Trace::Run& run : trace.runs()) {
      const std::string& shard = inner_.catalog().shards[run.shard].name;
      auto step = std::ranges::find(report_.steps, run.sql, &Step::sql);
      if (step == report_.steps.end()) {
        if (report_.steps.back().title == kWrite) --step;
        step = report_.steps.insert(step, {fmt::format("Exchange {}", ++added), run.sql});
      }
      auto visit = std::ranges::find_if(step->visits, [&](const Visit& known) {
        return known.shard == shard && !known.figures.rows;
      });
      if (visit == step->visits.end()) visit = step->visits.insert(visit, {shard});
      visit->figures.rows = static_cast<double>(run.rows);
      if (explain_.timing) visit->figures.milliseconds = milliseconds(run.time);
    }
  }

  Task<> add_plan(std::string title, ShardSet shards, std::string_view sql) {
    const Group group = co_await enlist(context_, outer_, std::move(shards));
    report_.steps.push_back(co_await ask(std::move(title), group, explain_.planning_command, sql,
                                         client_parameters(), false));
  }

  // Every shard gives its figures. Plans that were not run are much alike, so one is kept.
  Task<Step> ask(std::string title, const Group& group, const std::string& command,
                 std::string_view sql, const Parameters& parameters, bool runs) {
    Step step{std::move(title), std::string(sql), std::vector<Visit>(group.size())};
    const std::string text = command + step.sql;
    // Writes take their locks in shard order.
    const std::size_t at_once = runs && inner_.plan().effects.writes ? 1 : group.size();
    FanOut answers(group, inner_.catalog());
    for (std::size_t sent = 0; sent < group.size();) {
      send_request(*group[sent]->connection, inner_.catalog(),
                   {{text, parameters.types()}, parameters.values()}, context_.client);
      if (++sent % at_once == 0) co_await read_plans(answers, step, runs && explain_.timing);
    }
    for (std::size_t i = 0; i < group.size(); ++i) {
      Visit& visit = step.visits[i];
      visit.shard = inner_.catalog().shards[group[i]->connection->shard()].name;
      if (explain_.format == Format::other) continue;
      const auto time = visit.figures.milliseconds;
      visit.figures = explain_.format == Format::json ? read_json_figures(visit.plan)
                                                      : read_text_figures(visit.plan);
      visit.figures.milliseconds = time;
      if (i > 0 && !runs) visit.plan.clear();
    }
    co_return step;
  }

  Task<> read_plans(FanOut& answers, Step& step, bool timed) {
    const auto start = net::Clock::now();
    while (answers.busy()) {
      const auto answer = answers.poll();
      if (!answer) {
        co_await answers.more();
        continue;
      }
      Visit& visit = step.visits[answer->member];
      const wire::Message& message = answer->message;
      if (message.type() == kDataRow) {
        if (!visit.plan.empty()) visit.plan += '\n';
        visit.plan += wire::read_row(message.body()).at(0).value_or("");
      } else if (message.type() == kCommandComplete && timed) {
        visit.figures.milliseconds = milliseconds(net::Clock::now() - start);
      } else if (message.type() == kNotice) {
        context_.client.forward(message.whole);
        if (context_.client.congested()) co_await context_.client.drain();
      }
    }
  }

  void set_route(int tier, std::string method) {
    check_format();
    report_.tier = tier;
    report_.method = std::move(method);
  }

  void check_format() const {
    if (explain_.format != Format::other) return;
    throw unsupported("cannot explain a statement across shards in XML or YAML",
                      "Use FORMAT TEXT or FORMAT JSON.");
  }

  void note_time(net::Clock::time_point start) {
    const double time = milliseconds(net::Clock::now() - start);
    if (explain_.timing) report_.figures.milliseconds = time;
    if (explain_.summary) report_.execution_milliseconds = time;
  }

  ShardSet shards_of(const gather::Input& input) const {
    return input.route->shards(inner_.bind.values);
  }

  Parameters client_parameters() const {
    return {inner_.bind.values, inner_.statement->description->parameters};
  }

  Context& context_;
  const Portal& outer_;
  const planner::Explain& explain_;
  Portal& inner_;
  Report report_;
};

Task<> run_explainer(Explainer explainer, std::string& output) {
  output = co_await explainer.run();
}

Task<std::string> explain_body(Context& context, const Portal& portal,
                               const planner::Explain& explain) {
  Portal inner;
  inner.alone = portal.alone;
  inner.transaction = context.transaction.serial();
  inner.bind.values = portal.bind.values;
  const std::vector<Oid> types = portal.statement->description->parameters;
  const PlannedPtr body = inner.statement =
      co_await context.statements.plan(portal.text().substr(explain.body_offset), types);
  if (const auto* call = std::get_if<planner::Execute>(&body->plan.action)) {
    co_await bind_prepared(context, inner, *call);
  }
  co_await describe_portal(context, inner);
  std::string output;
  const auto run = [&] { return run_explainer({context, portal, explain, inner}, output); };
  if (!may_read_replicas(context, inner) || !co_await read_replicas(context, inner, run)) {
    note_primaries(context, inner.plan());
    co_await run();
  }
  co_return output;
}

}  // namespace

Task<Outcome> run(Context& context, Portal& portal, const planner::Explain& explain) {
  co_await describe_portal(context, portal);
  // A simple query is described only once it has succeeded, and never by the explained statement.
  if (!context.client.in_simple_query) send_description(context, portal);
  const bool owes_description = std::exchange(context.client.owes_description, false);
  std::string output;
  try {
    output = co_await explain_body(context, portal, explain);
  } catch (Error& error) {
    error.erase('P');  // It counts in a text that the client did not send.
    throw;
  }
  context.client.owes_description = owes_description;
  send_description(context, portal);
  // Text comes as a row for each line, and the other formats as one value.
  for (std::string_view rest = output; !rest.empty();) {
    const auto value =
        rest.substr(0, explain.format == Format::text ? rest.find('\n') : rest.size());
    wire::write_row(portal.held_rows, {std::string(value)});
    rest.remove_prefix(std::min(value.size() + 1, rest.size()));
  }
  portal.tag = "EXPLAIN";
  co_return co_await send_held_rows(context, portal);
}

}  // namespace shoal::executor
