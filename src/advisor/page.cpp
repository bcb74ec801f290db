#include "advisor/page.h"

#include <fmt/format.h>

#include <algorithm>

#include "advisor/wording.h"
#include "base/sizes.h"

namespace shoal::advisor {
namespace {

constexpr std::size_t kMostRows = 40;
constexpr std::size_t kMostBars = 16;
constexpr std::size_t kMostStatementsOfAKind = 8;
constexpr std::size_t kLongestStatement = 300;

struct Gloss {
  const char* name;
  const char* shown;
  const char* more;
};

// With their tones.
constexpr std::array<Gloss, 5> kRoutes{{{"one_shard", "one shard", "good"},
                                        {"lookup", "look-up", "weak"},
                                        {"few_shards", "a few shards", "weak"},
                                        {"fan_out", "every shard", "bad"},
                                        {"refused", "refused", "bad"}}};

// With what they cost.
constexpr std::array<Gloss, 4> kFates{
    {{"across_shards", "foreign key across shards",
      "Writes visit other shards, and commit in two phases."},
     {"global_index", "global index", "Writes to its columns usually commit in two phases."},
     {"tenant_local", "tenant-local foreign key",
      "A new rule: a row must have its parent's shard key. The sampled rows do. If one may not, "
      "call shoal.scope_foreign_key with 'cluster' first."},
     {"global_id", "global id", "Free, unless an insert gives the id itself."}}};

std::string shown(const Report& text) {
  return text.is_null() ? "" : printable(text.get<std::string>());
}

std::string share_or_blank(const Report& share) {
  return share.is_null() ? "" : percent(share);
}

std::string whole_or_blank(const Report& number) {
  return number.is_null() ? "" : whole(number.get<double>());
}

void add_grid(Page& page, Grid grid) {
  const std::size_t rows = grid.rows.size();
  grid.rows.resize(std::min(rows, kMostRows));
  if (rows > 0) page.emplace_back(std::move(grid));
  if (rows > kMostRows)
    page.emplace_back(Paragraph{fmt::format("--json lists {} more.", whole(rows - kMostRows))});
}

void add_chart(Page& page, Chart chart) {
  chart.bars.resize(std::min(chart.bars.size(), kMostBars));
  if (!chart.bars.empty()) page.emplace_back(std::move(chart));
}

// Why a key is not good, or else why it is.
std::string main_reasons(const Report& key) {
  std::vector<std::string> reasons;
  for (const Report& test : key.at("tests")) {
    const Report& result = test.at("result");
    if (result != "skipped" && (result != "good" || key.at("verdict") == "good"))
      reasons.push_back(shown(test.at("reason")));
  }
  return fmt::format("{}", fmt::join(reasons, " "));
}

// The keys, by the test that they were spared and its reason.
using Skips = std::map<std::string, std::vector<std::string>>;

void note_skips(const Report& key, const std::string& name, Skips& skips) {
  for (const Report& test : key.at("tests")) {
    if (test.at("result") != "skipped") continue;
    skips[fmt::format("{} ({})", shown(test.at("test")), shown(test.at("reason")))].push_back(name);
  }
}

void add_skips(Page& page, const Skips& skips) {
  for (const auto& [test, keys] : skips)
    page.emplace_back(Paragraph{fmt::format("Skipped test: {}, for {}.", test, some_of(keys, 3))});
}

void add_sizing(Page& page, const Report& sizing) {
  page.emplace_back(Heading{"Should it be sharded?"});
  page.emplace_back(Paragraph{shown(sizing.at("summary"))});
  page.emplace_back(Paragraph{"These are cheaper than sharding, so try them first:"});
  Items fixes;
  for (const Report& fix : sizing.at("cheaper_fixes"))
    fixes.push_back({shown(fix.at("fix")), shown(fix.at("advice"))});
  page.emplace_back(std::move(fixes));
}

void add_keys(Page& page, const Report& report) {
  const double shards = report.at("shards");
  page.emplace_back(Heading{fmt::format("Which key for {}?", shown(report.at("table")))});
  page.emplace_back(Paragraph{fmt::format("Judged for {} shards, on {} of its {}.", whole(shards),
                                          whole_or_blank(report.at("sampled_rows")),
                                          counted(report.at("rows"), "row"))});
  Grid grid{{"column", "verdict", "distinct values", "busiest shard", "calls on one shard"}};
  Chart chart{"The busiest shard's share of the rows. The line is an even share.", {}, 1 / shards};
  Items reasons;
  for (const Report& key : report.at("keys")) {
    const std::string column = shown(key.at("column")), verdict = key.at("verdict");
    const double busiest = key.at("busiest_shard_share");
    grid.rows.push_back({column, verdict, whole_or_blank(key.at("distinct_values")),
                         busiest > 0 ? percent(busiest) : "",
                         share_or_blank(key.at("one_shard_share"))});
    if (busiest > 0) chart.bars.push_back({column, busiest, verdict});
    if (reasons.size() < kMostRows) reasons.push_back({column, main_reasons(key)});
  }
  add_grid(page, std::move(grid));
  add_chart(page, std::move(chart));
  page.emplace_back(std::move(reasons));
  Skips skips;
  for (const Report& key : report.at("keys")) {
    if (key.at("verdict") != "bad") note_skips(key, shown(key.at("column")), skips);
  }
  add_skips(page, skips);
}

void add_tables(Page& page, const Report& report) {
  const double shards = report.at("shards");
  page.emplace_back(Heading{fmt::format("Which tables go where, on {} shards?", whole(shards))});
  Grid grid{{"table", "size", "action", "key", "verdict", "why"}};
  Chart chart{
      "The busiest shard's share of each table. The line is an even share.", {}, 1 / shards};
  std::map<std::string, std::vector<std::string>> doubts;
  Skips skips;
  for (const Report& table : report.at("tables")) {
    const std::string name = shown(table.at("table")), column = shown(table.at("key"));
    std::string verdict;
    for (const Report& key : table.value("keys", Report::array())) {
      if (key.at("column") != table.at("key")) continue;
      verdict = key.at("verdict");
      note_skips(key, fmt::format("{}.{}", name, column), skips);
      if (const double busiest = key.at("busiest_shard_share"); busiest > 0)
        chart.bars.push_back({name, busiest, verdict});
      if (verdict != "good" && grid.rows.size() < kMostRows)
        doubts[main_reasons(key)].push_back(fmt::format("{}.{}", name, column));
    }
    grid.rows.push_back({name, format_bytes(table.at("size_bytes")), shown(table.at("action")),
                         column, verdict, shown(table.at("reason"))});
  }
  if (grid.rows.empty()) page.emplace_back(Paragraph{"The database has no tables."});
  add_grid(page, std::move(grid));
  add_chart(page, std::move(chart));
  add_skips(page, skips);
  if (doubts.empty()) return;
  page.emplace_back(Paragraph{
      "These keys keep related rows together, but fail a test. --table compares the others."});
  Items items;
  for (const auto& [reasons, keys] : doubts) items.push_back({some_of(keys, 3), reasons});
  std::ranges::sort(items, {}, &Item::lead);
  page.emplace_back(std::move(items));
}

void add_constraints(Page& page, const Report& constraints) {
  if (constraints.empty()) return;
  page.emplace_back(Heading{"Which constraints change?"});
  Grid grid{{"table", "constraint", "becomes"}};
  Items costs;
  for (const auto& [name, fate, cost] : kFates) {
    const std::size_t earlier = grid.rows.size();
    for (const Report& constraint : constraints) {
      if (constraint.at("becomes") == name)
        grid.rows.push_back(
            {shown(constraint.at("table")), shown(constraint.at("constraint")), fate});
    }
    if (grid.rows.size() > earlier) costs.push_back({fate, cost});
  }
  add_grid(page, std::move(grid));
  page.emplace_back(std::move(costs));
}

std::string shortened(std::string text) {
  if (text.size() <= kLongestStatement) return text;
  // The conditions say more than the list of columns.
  const std::size_t head = text.rfind(' ', kLongestStatement / 4);
  const std::size_t tail = text.find(' ', text.size() - kLongestStatement * 3 / 4);
  if (head == std::string::npos || tail == std::string::npos) return text;
  return text.replace(head, tail - head, " ...");
}

void add_workload(Page& page, const Report& workload) {
  page.emplace_back(Heading{"Where would the statements go?"});
  page.emplace_back(
      Paragraph{fmt::format("Shoal's planner has routed {} from {}.",
                            counted(workload.at("calls"), "call"), shown(workload.at("source")))});
  Grid grid{{"route", "calls", "statements"}};
  Chart chart{"The share of the calls on each route."};
  Items costly;
  for (const auto& [name, route, tone] : kRoutes) {
    std::size_t count = 0;
    Items own;
    for (const Report& statement : workload.at("statements")) {
      if (statement.at("route") != name || ++count > kMostStatementsOfAKind) continue;
      own.push_back({fmt::format("{}, {}", route, counted(statement.at("calls"), "call")),
                     shown(statement.at("reason")), shortened(shown(statement.at("statement")))});
    }
    if (count > own.size())
      own.push_back({route, fmt::format("--json lists {} more.", count - own.size())});
    if (std::string_view(tone) == "bad") costly.insert(costly.begin(), own.begin(), own.end());
    const double share = workload.at("shares").at(name);
    grid.rows.push_back({route, percent(share), whole(count)});
    chart.bars.push_back({route, share, tone});
  }
  add_grid(page, std::move(grid));
  add_chart(page, std::move(chart));
  page.emplace_back(std::move(costly));
}

void add_fan_out(Page& page, const Report& fan_out) {
  page.emplace_back(Heading{"How often would a fan-out meet a slow shard?"});
  page.emplace_back(Paragraph{fmt::format(
      "A statement for every shard waits for the slowest. If each is slow {} of the time:",
      percent(fan_out.at("slow_share")))});
  Grid grid{{"shards", "slow fan-outs"}};
  for (const Report& row : fan_out.at("chances"))
    grid.rows.push_back({whole_or_blank(row.at("shards")), percent(row.at("chance"))});
  add_grid(page, std::move(grid));
}

void add_what_if(Page& page, const Report& what_if, double shards) {
  page.emplace_back(Heading{"What if shards are added?"});
  page.emplace_back(Paragraph{fmt::format(
      "Each step starts from {} shards, with {}.", whole(shards),
      what_if.at("key").is_null()
          ? "rows that lie evenly over the keys"
          : fmt::format("{} by {}", shown(what_if.at("table")), shown(what_if.at("key"))))});
  Grid grid{{"placement", "shards", "keys moved", "rows moved", "busiest shard", "even share"}};
  Chart chart{"The keys that move for one more shard. The line is the least for an even share.",
              {},
              1 / (shards + 1)};
  for (const Report& step : what_if.at("steps")) {
    const double count = step.at("shards");
    const auto moved = [&](const char* what) {
      return count > shards ? percent(step.at(what)) : "";
    };
    grid.rows.push_back({shown(step.at("placement")), whole(count), moved("keys_moved"),
                         moved("rows_moved"), percent(step.at("busiest_shard_share")),
                         percent(1 / count)});
    if (count == shards + 1)
      chart.bars.push_back({shown(step.at("placement")), step.at("keys_moved")});
  }
  add_grid(page, std::move(grid));
  add_chart(page, std::move(chart));
}

}  // namespace

bool Grid::is_blank(std::size_t column) const {
  return std::ranges::all_of(rows, [&](const auto& row) { return row[column].empty(); });
}

bool Grid::is_numeric(std::size_t column) const {
  return column > 0 && std::ranges::all_of(rows, [&](const auto& row) {
           return row[column].empty() || row[column].find_first_of("<0123456789") == 0;
         });
}

Page lay_out(const Report& report) {
  Page page;
  if (report.contains("database")) {
    page.emplace_back(
        Paragraph{fmt::format("Database {}, on PostgreSQL {}.", shown(report.at("database")),
                              shown(report.at("server_version")))});
  }
  add_sizing(page, report.at("sizing"));
  if (report.contains("keys")) add_keys(page, report);
  if (report.contains("tables")) add_tables(page, report);
  if (report.contains("constraints")) add_constraints(page, report.at("constraints"));
  if (report.contains("workload")) add_workload(page, report.at("workload"));
  add_fan_out(page, report.at("fan_out"));
  if (report.contains("what_if")) add_what_if(page, report.at("what_if"), report.at("shards"));
  if (const std::string sql = report.value("sql", ""); !sql.empty()) {
    page.emplace_back(Heading{"The SQL"});
    page.emplace_back(Paragraph{"Send it to a router, once the shards have been added."});
    page.emplace_back(Code{sql});
  }
  Items notes;
  for (const Report& note : report.at("notes")) notes.push_back({"", shown(note)});
  if (!notes.empty()) page.insert(page.end(), {Heading{"Notes"}, notes});
  return page;
}

}  // namespace shoal::advisor
