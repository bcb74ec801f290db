#include "doctor/patient.h"

#include "base/error.h"
#include "metastore/server_watch.h"

namespace shoal::doctor {

void prepare_to_examine(metastore::Connection& server) {
  server.never_reconnect();
  server.set_limits(std::chrono::seconds(5), {});
  server.run("SET lock_timeout = '10s'; SET row_security = off");
  server.set_limits(std::chrono::hours(24), {});
}

Patient::Patient(std::string shard_name, metastore::Address its_address)
    : shard(std::move(shard_name)),
      address(std::move(its_address)),
      connection(address, metastore::kBriefTimeout) {
  attempt("connection", [this] { prepare_to_examine(connection); });
}

bool Patient::attempt(const std::string& check, const std::function<void()>& examination) {
  if (!answers_) return false;
  try {
    examination();
    return true;
  } catch (const Error& error) {
    answers_ = !error.sqlstate().starts_with("08");
    std::string remedy(error.get('H'));
    if (remedy.empty()) {
      remedy = answers_ ? "This check could not finish. Mend the cause, and run it again."
                        : "Start the server, or let this machine and role log in to it.";
    }
    note(true, answers_ ? check : "connection", error.what(), remedy);
    return false;
  }
}

void Patient::ask(const std::string& check, const std::string& query,
                  const metastore::Connection::Parameters& parameters) {
  attempt(check, [&] {
    for (const Row& row : connection.query(query, parameters)) {
      note(row[0] == "t", check, *row[1], *row[2]);
    }
  });
}

void Patient::note(bool is_error, std::string check, std::string problem, std::string remedy) {
  const catalog::Endpoint place = metastore::place_of(address.options);
  findings.push_back({is_error, shard, place.host + ':' + place.port, std::move(check),
                      std::move(problem), std::move(remedy)});
}

}  // namespace shoal::doctor
