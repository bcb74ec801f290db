#include "cli/console.h"

#include <fmt/format.h>

#include <future>
#include <thread>

#include "base/error.h"
#include "cli/progress.h"

namespace shoal::cli {
namespace {

constexpr std::chrono::milliseconds kProgressInterval{200};

bool answers(const std::string& url) {
  metastore::Options options = metastore::parse_options(url);
  options["connect_timeout"] = "2";
  // The URL may lack the TLS options that routers add, so this server is told no password.
  options["password"] = "";
  options["passfile"] = "/dev/null/none";
  return PQping(metastore::format_options(options).c_str()) == PQPING_OK;
}

std::string table_or(const Json& rows, std::string_view when_empty) {
  return rows.empty() ? fmt::format("{}\n", when_empty) : format_table(rows);
}

// Only what fits on a line.
Json in_brief(const Json& jobs) {
  Json rows = Json::array();
  for (const Json& job : jobs) {
    Json& row = rows.emplace_back();
    for (const char* column : {"id", "kind", "phase", "is_paused", "copied_bytes", "total_bytes",
                               "lag_bytes", "time_left", "reverts", "error"}) {
      row[column] = job.at(column);
    }
  }
  return rows;
}

}  // namespace

Console::Console(ConsoleOptions options) : options_(std::move(options)), router_(connect()) {
  try {
    router_.query("SELECT FROM shoal.shards");
  } catch (Error& error) {
    const bool has_answered = error.get('M').find("FATAL") != std::string_view::npos ||
                              error.get('M').find("password") != std::string_view::npos ||
                              error.get('M').find("to shard") != std::string_view::npos;
    const bool is_unreached = error.sqlstate().starts_with("08") && !has_answered;
    if (is_unreached || error.sqlstate() == "42P01") {
      error.set('H',
                "Name a router with --url, or with PGHOST and PGPORT. After `shoal local`, source "
                "the file env in its folder.");
    }
    throw;
  }
}

// A call that may have started a job is not repeated.
metastore::Connection Console::connect(bool keeps_roles_settings) const {
  metastore::Options options = metastore::parse_options(options_.url);
  options["client_encoding"] = "UTF8";
  metastore::Connection router({.options = options, .is_users = keeps_roles_settings},
                               std::chrono::years(1));
  router.never_reconnect();
  return router;
}

Json Console::select(const std::string& query, const Row& parameters) {
  const std::string as_json =
      fmt::format("SELECT coalesce(json_agg(listed), '[]') FROM ({}) AS listed", query);
  return Json::parse(router_.execute(as_json, parameters).first_row.at(0).value());
}

void Console::print(const Json& value, const std::string& text) const {
  fmt::print("{}", options_.json ? value.dump(2) + '\n' : text);
}

Json Console::shards() {
  Json listed = select("SELECT * FROM shoal.shards ORDER BY id");
  std::vector<std::future<bool>> pings;
  for (const Json& shard : listed) {
    pings.push_back(std::async(
        std::launch::async, [shard] { return shard["is_home"] == true || answers(shard["url"]); }));
  }
  for (std::size_t i = 0; i < pings.size(); ++i) listed[i]["is_up"] = pings[i].get();
  return listed;
}

Json Console::jobs(bool all) {
  return select(R"(
      SELECT * FROM shoal.jobs
      WHERE CASE kind WHEN 'saga' THEN phase = 'stuck' OR is_paused
            ELSE $1 OR phase NOT IN ('done', 'failed', 'reverted')
                 OR id = (SELECT max(id) FROM shoal.jobs WHERE kind <> 'saga') END
      ORDER BY id)",
                {all ? "t" : "f"});
}

Json Console::job(const std::string& id) {
  const Json found = select("SELECT * FROM shoal.jobs WHERE id = $1", {id});
  if (found.empty()) {
    throw Error("42704", fmt::format("job {} does not exist", id)).hint("See `shoal job list`.");
  }
  return found[0];
}

bool Console::show_status() {
  const Json status{
      {"shards", shards()},
      {"routers", select("SELECT host, is_live FROM shoal.routers ORDER BY host")},
      {"tables", select("SELECT distribution, keyspace, count(*) AS tables FROM shoal.tables "
                        "GROUP BY 1, 2 ORDER BY 1, 2")},
      {"jobs", jobs(false)}};
  print(status,
        fmt::format("Shards\n{}\nRouters\n{}\nTables\n{}\nJobs\n{}", format_table(status["shards"]),
                    table_or(status["routers"], "None."), table_or(status["tables"], "None."),
                    table_or(in_brief(status["jobs"]), "None.")));
  return std::ranges::all_of(status["shards"],
                             [](const Json& shard) { return shard["is_up"] == true; });
}

void Console::show_shards() {
  const Json listed = shards();
  print(listed, format_table(listed));
}

void Console::show_rows(const std::string& query, const Row& parameters,
                        std::string_view when_empty) {
  const Json rows = select(query, parameters);
  print(rows, table_or(rows, when_empty));
}

void Console::show_text(const std::string& text) const {
  print(text.empty() ? Json() : Json(text), printable(text) + '\n');
}

void Console::show_done() const {
  print(nullptr, "Done.\n");
}

void Console::show_jobs(bool all) {
  const Json listed = jobs(all);
  print(listed, table_or(in_brief(listed), "There are no jobs."));
}

void Console::show_job(const std::string& id) {
  const Json row = job(id);
  print(row, format_table(in_brief(Json::array({row}))));
}

// Tables are named, and defaults chosen, as in the role's own session.
std::string Console::call(const std::string& function, const Call& given) const {
  Row values = given.arguments;
  std::vector<std::string> list;
  while (list.size() < values.size()) list.push_back(fmt::format("${}", list.size() + 1));
  for (const auto& [name, value] : given.options) {
    values.emplace_back(value);
    list.push_back(fmt::format("{} => ${}", name, values.size()));
  }
  const std::string sql = fmt::format("SELECT shoal.{}({})", function, fmt::join(list, ", "));
  return connect(true).execute(sql, values).first_row.at(0).value_or("");
}

void Console::follow(const std::string& id) {
  if (id.empty()) return print(nullptr, "There is nothing to move.\n");
  if (!options_.no_wait) {
    metastore::Connection waiter = connect();
    ProgressBar bar;
    std::packaged_task<void(std::stop_token)> wait([&](std::stop_token stop) {
      waiter.set_limits(std::chrono::years(1), std::move(stop));
      waiter.query("SELECT shoal.wait($1::bigint)", {id});
    });
    auto outcome = wait.get_future();
    const std::jthread waiting(std::move(wait));
    try {
      do {
        bar.show(job(id));
      } while (outcome.wait_for(kProgressInterval) == std::future_status::timeout);
      outcome.get();
      bar.show(job(id));
    } catch (Error& error) {
      if (error.sqlstate().starts_with("08") && error.get('H').empty()) {
        error.set('H',
                  fmt::format("Jobs outlive routers. Follow it with `shoal job wait {}`.", id));
      }
      throw;
    }
  }
  show_job(id);
}

}  // namespace shoal::cli
