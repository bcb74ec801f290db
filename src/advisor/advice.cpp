#include "advisor/advice.h"

#include <fmt/format.h>

#include <cstring>
#include <fstream>

#include "advisor/plan_sql.h"
#include "advisor/recorded.h"
#include "advisor/report.h"
#include "advisor/sample.h"
#include "advisor/schema_plan.h"
#include "advisor/simulator.h"
#include "advisor/survey.h"
#include "advisor/wording.h"

namespace shoal::advisor {
namespace {

constexpr std::size_t kUsualShards = 4;
// Older system catalogs lack what the planner reads.
constexpr int kOldestRoutedMajor = 14;
// With fewer, pg_stat_statements has seen the set-up and not the application.
constexpr double kLeastRecordedCalls = 20;

std::size_t shards_to_judge(const Question& question, const Load& load) {
  return question.shards.value_or(
      std::clamp(size_cluster(load, question.capacity).in_a_year, kUsualShards, kMostShards));
}

Workload read_log_file(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) {
    throw Error("58P01",
                fmt::format("could not open {}: {}", printable(path), std::strerror(errno)));
  }
  Workload workload;
  const std::string format = read_log(file, workload);
  if (workload.shapes().empty()) {
    throw Error("22000",
                fmt::format("found no statement in {}, read as {}", printable(path), format))
        .hint(
            "A server logs them with log_min_duration_statement = 0, and lc_messages in English.");
  }
  return workload;
}

// One run over one database.
class Consultation {
 public:
  Consultation(const Question& question, Workload workload)
      : question_(question),
        workload_(std::move(workload)),
        session_(*question.url, question.timeout),
        database_(survey(session_)) {}

  Report run() {
    const auto table =
        question_.table ? std::optional(find_table(database_, *question_.table)) : std::nullopt;
    const Load load = measure(table);
    const std::size_t shards = shards_to_judge(question_, load);
    owners_ = place_slots(session_, shards);
    start_simulator();
    planner_.emplace(database_, owners_, statements());

    Report report{
        {"database", database_.name},
        {"server_version", database_.version},
        {"sizing", report_sizing(load, question_.capacity, cheaper_fixes(database_, read_share()))},
        {"shards", shards}};
    const Layout layout = table ? advise_on_table(*table, report) : advise_on_schema(report);
    if (!statements().empty() && std::ranges::any_of(layout, &Place::is_sharded)) {
      report["workload"] =
          report_routes(question_.log.value_or("pg_stat_statements"), route(layout, table));
    }
    report["fan_out"] = report_fan_out(shards, question_.slow_share);
    report["what_if"] = what_if(layout, table, shards);
    report["notes"] = notes_;
    return report;
  }

 private:
  Load measure(std::optional<std::size_t> only) {
    const bool is_watched = question_.watch.count() > 0;
    if (is_watched && !database_.is_standby) watch_writes(session_, question_.watch, database_);
    if (only) {
      sample_table(session_, database_.tables[*only]);
    } else {
      sample_tables(session_, database_);
      note_unread_tables();
    }
    if (database_.is_shard)
      notes_.emplace_back("This database has Shoal's schema. Rows on other shards are not seen.");
    const Load load = measure_load(question_.load, database_, is_watched);
    if (!load.writes) {
      notes_.emplace_back(
          database_.is_standby
              ? "Writes and growth were skipped, as a standby does not count them. "
                "Ask the primary, or give --writes and --growth."
              : "Writes and growth were skipped, as the server has counted for less "
                "than an hour. Use --watch, or give --writes and --growth.");
    } else if (!question_.load.writes && !is_watched) {
      notes_.push_back(fmt::format(
          "Writes and growth are averages of {}. For the peak, use --watch then, or --writes.",
          counted(database_.counted_seconds / 3600, "hour")));
    }
    return load;
  }

  void note_unread_tables() {
    std::map<std::string, std::vector<std::string>> by_reason;
    for (const Table& table : database_.tables) {
      if (!table.unread.empty()) by_reason[table.unread].push_back(table.label);
    }
    for (const auto& [reason, names] : by_reason) {
      notes_.push_back(fmt::format("No rows were read from {}: {}.", names.front(), reason));
      if (names.size() > 1)
        notes_.back() += fmt::format(" Likewise {}.", some_of({names.begin() + 1, names.end()}, 3));
    }
  }

  void start_simulator() {
    const auto note_calls = [this](double calls, std::string_view why) {
      if (calls > 0) notes_.push_back(fmt::format("Left out: {} {}.", counted(calls, "call"), why));
    };
    if (workload_.skipped_lines() > 0) {
      notes_.push_back(fmt::format("Left out: {} not in the log's format, from line {}.",
                                   counted(static_cast<double>(workload_.skipped_lines()), "line"),
                                   workload_.first_skipped_line()));
    }
    if (std::stoi(database_.version) < kOldestRoutedMajor) {
      unrouted_ = fmt::format("it needs PostgreSQL {} or later", kOldestRoutedMajor);
      notes_.push_back(fmt::format("The statements test was skipped: {}.", unrouted_));
      return;
    }
    try {
      if (!question_.log) {
        note_calls(read_recorded_statements(session_, workload_),
                   "of other roles, which only a member of pg_read_all_stats may see");
      }
      simulator_.emplace(session_, database_, owners_, workload_);
      note_calls(simulator_->unparsed_calls(),
                 fmt::format("that Shoal could not parse ({})", simulator_->parse_error()));
      note_calls(simulator_->rare_calls() + workload_.lost_calls(), "of the rarest statements");
      if (calls_of(std::nullopt) >= least_calls()) return;
      unrouted_ = "pg_stat_statements has seen too few calls";
    } catch (const Error& error) {
      unrouted_ = reason_to_skip(error);
    }
    if (question_.log && simulator_) refuse_log();
    simulator_.reset();
    notes_.push_back(fmt::format("The statements test was skipped: {}.{}", unrouted_,
                                 question_.log ? "" : " Give a log with --log."));
  }

  [[noreturn]] void refuse_log() const {
    const std::string log = printable(*question_.log);
    if (simulator_->unparsed_calls() == 0) {
      throw Error("22000", fmt::format("no statement in {} uses a table of database {}", log,
                                       printable(database_.name)))
          .hint("Give the URL of the database that ran them.");
    }
    throw Error("42601", fmt::format("could not parse the statements in {}: {}", log,
                                     printable(simulator_->parse_error())))
        .hint(
            "Give a server's log as it was written, or SQL with a semicolon after each statement.");
  }

  double least_calls() const { return question_.log ? 1 : kLeastRecordedCalls; }

  const std::vector<Statement>& statements() const {
    static const std::vector<Statement> kNone;
    return simulator_ ? simulator_->statements() : kNone;
  }

  double calls_of(std::optional<std::size_t> table) const {
    double calls = 0;
    for (const Statement& statement : statements()) {
      if (!table || statement.tables.contains(*table)) calls += statement.shape.calls;
    }
    return calls;
  }

  std::optional<double> read_share() const {
    if (!simulator_) return std::nullopt;
    double reads = 0;
    for (const Statement& statement : statements())
      reads += statement.writes ? 0 : statement.shape.calls;
    return reads / calls_of(std::nullopt);
  }

  // Rows that cannot be read may cross.
  std::vector<Scope> scopes(const Layout& layout) {
    return scopes_of(database_, layout, [this](const ForeignKey& key, const Layout& places) {
      const std::size_t child = places[key.child].key, parent = places[key.parent].key;
      const auto [known, is_new] = crossings_.try_emplace({&key, child, parent});
      if (is_new)
        known->second = find_crossing(session_, database_, key, child, parent).value_or(true);
      return known->second;
    });
  }

  std::vector<Route> route(const Layout& layout, std::optional<std::size_t> table = {}) {
    return simulator_->route(layout, scopes(layout), table);
  }

  // `tries` limits the layouts that are routed.
  std::vector<KeyJudgement> judge_keys(const Layout& layout, std::size_t position, bool all_columns,
                                       std::size_t& tries) {
    const Table& table = database_.tables[position];
    const bool has_calls = calls_of(position) >= least_calls();
    std::vector<KeyJudgement> keys;
    for (std::size_t column = 0; column < table.columns.size(); ++column) {
      const bool is_hashable = table.columns[column].is_hashable();
      if (!is_hashable && !all_columns) continue;
      const std::string unrouted = !simulator_    ? unrouted_
                                   : !has_calls   ? "too few statements use the table"
                                   : !is_hashable ? "only hash keys are routed"
                                   : tries == 0   ? "there are too many tables; use --table"
                                                  : "";
      std::optional<Locality> locality;
      if (unrouted.empty()) {
        --tries;
        const bool is_chosen = layout[position] == Place{catalog::Distribution::sharded, column};
        locality = locality_of(
            route(is_chosen ? layout : planner_->with_key(layout, position, column), position));
      }
      keys.push_back(judge_key(table, column, owners_, locality, unrouted));
    }
    rank_keys(keys, database_, position);
    return keys;
  }

  Layout advise_on_table(std::size_t position, Report& report) {
    const Table& table = database_.tables[position];
    const Layout layout = planner_->propose();
    std::size_t tries = table.columns.size();
    const auto keys = judge_keys(layout, position, true, tries);
    report["table"] = table.label;
    report["rows"] = std::llround(table.rows);
    report["sampled_rows"] = std::llround(table.sampled_rows);
    report["keys"] = report_keys(table, keys, owners_);
    if (keys.empty() || !table.columns[keys[0].column].is_hashable()) return Layout(layout.size());
    return planner_->with_key(layout, position, keys[0].column);
  }

  // A look-up costs a round trip, but no more as shards are added. A foreign key across shards
  // costs every later write, whether or not the workload has one.
  double score_of(const Layout& layout) {
    constexpr double kLookup = 0.8, kFewShards = 0.5, kCrossingKey = 0.02;
    const auto [one_shard, lookup, few_shards, fan_out, refused] = shares_of(route(layout));
    const auto crossing = std::ranges::count_if(scopes(layout), crosses_shards);
    return one_shard + kLookup * lookup + kFewShards * few_shards - refused -
           kCrossingKey * static_cast<double>(crossing);
  }

  Layout advise_on_schema(Report& report) {
    Layout layout = planner_->propose();
    std::size_t tries = simulator_ ? simulator_->affordable_layouts() : 0;
    if (simulator_) {
      const auto score = [this](const Layout& tried) { return score_of(tried); };
      layout = planner_->improve(std::move(layout), score, tries);
    }
    Report tables = Report::array();
    for (std::size_t position = 0; position < layout.size(); ++position) {
      const Table& table = database_.tables[position];
      tables.push_back(report_table(table, layout[position], planner_->explain(layout, position)));
      if (!layout[position].is_sharded()) continue;
      tables.back()["keys"] =
          report_keys(table, judge_keys(layout, position, false, tries), owners_);
    }
    const std::vector<Scope> found = scopes(layout);
    report["tables"] = std::move(tables);
    report["constraints"] = report_constraints(database_, layout, found);
    report["prerequisites"] = prerequisites(database_, layout, found);
    report["sql"] = plan_sql(database_, layout, found);
    return layout;
  }

  // By the key of the table in question, or else of the largest that is distributed.
  Report what_if(const Layout& layout, std::optional<std::size_t> table, std::size_t shards) {
    const std::size_t position = table.value_or(static_cast<std::size_t>(
        std::ranges::find_if(layout, &Place::is_sharded) - layout.begin()));
    Report report{{"table", nullptr}, {"key", nullptr}};
    Spread spread;
    if (position < layout.size() && layout[position].is_sharded()) {
      if (const Column& key = database_.tables[position].columns[layout[position].key];
          key.spread) {
        report = {{"table", database_.tables[position].label}, {"key", key.name}};
        spread = *key.spread;
      }
    }
    report["steps"] = report_growths(try_growing(session_, shards, spread, notes_));
    return report;
  }

  const Question& question_;
  Workload workload_;
  Session session_;
  Database database_;
  Owners owners_;
  std::optional<Simulator> simulator_;
  std::string unrouted_;  // Why there is none.
  std::optional<SchemaPlanner> planner_;
  std::map<std::tuple<const ForeignKey*, std::size_t, std::size_t>, bool> crossings_;
  std::vector<std::string> notes_;
};

}  // namespace

Report advise(const Question& question) {
  if (question.url)
    return Consultation(question, question.log ? read_log_file(*question.log) : Workload()).run();
  const std::size_t shards = shards_to_judge(question, question.load);
  return {{"sizing", report_sizing(question.load, question.capacity, cheaper_fixes({}, {}))},
          {"shards", shards},
          {"fan_out", report_fan_out(shards, question.slow_share)},
          {"notes", {"Keys and placements are judged on a database. Give its URL."}}};
}

}  // namespace shoal::advisor
