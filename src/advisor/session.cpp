#include "advisor/session.h"

#include <fmt/format.h>

#include "advisor/workload.h"

namespace shoal::advisor {
namespace {

constexpr std::chrono::seconds kGrace{10};

metastore::Address address_of(const std::string& url) {
  metastore::Options options = metastore::parse_options(url);
  options["client_encoding"] = "UTF8";
  options["fallback_application_name"] = "shoal advise";
  // An administrator's start-up settings are unknown to poolers and to older servers.
  return {.options = options, .is_users = true};
}

}  // namespace

Session::Session(const std::string& url, std::chrono::seconds statement_timeout)
    : connection_(address_of(url), statement_timeout + kGrace),
      begin_(fmt::format(
          "BEGIN ISOLATION LEVEL READ COMMITTED READ ONLY; SET LOCAL statement_timeout = '{}s';"
          "SET LOCAL lock_timeout = '250ms'; SET LOCAL max_parallel_workers_per_gather = 0;"
          "SET LOCAL work_mem = '32MB'; SET LOCAL jit = off; SET LOCAL row_security = off;"
          "SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL quote_all_identifiers = off;"
          "SET LOCAL standard_conforming_strings = on",
          statement_timeout.count())) {
  connection_.never_reconnect();
}

std::string Session::text(const std::string& query, const Row& parameters) {
  try {
    connection_.run(begin_);
    const auto answer =
        connection_.execute(fmt::format("SELECT ({}\n) AS {}", query, kOwnMark), parameters);
    connection_.run("ROLLBACK");
    return answer.first_row.at(0).value_or("");
  } catch (const Error& error) {
    if (!error.sqlstate().starts_with("08")) connection_.run("ROLLBACK");
    throw;
  }
}

nlohmann::json Session::json(const std::string& query, const Row& parameters) {
  const std::string answer = text(query, parameters);
  return answer.empty() ? nullptr : nlohmann::json::parse(answer);
}

std::string reason_to_skip(const Error& error) {
  const std::string_view code = error.sqlstate();
  if (code.starts_with("08")) throw error;
  if (code == "55P03") return "another session holds a lock";
  if (code == "57014") return "it took longer than --timeout";
  return error.what();
}

}  // namespace shoal::advisor
