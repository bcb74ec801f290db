#include "jobs/attempt.h"

#include <nlohmann/json.hpp>

#include "mirror/crew.h"

namespace shoal::jobs {
namespace {

// A cancel or a statement_timeout would come again, and is the statement's to answer for.
bool is_statements_fault(const Error& error) {
  const std::string_view code = error.sqlstate();
  return code == "57014" || !(mirror::is_passing(error) || code.starts_with("28") ||
                              code.starts_with("58") || code == "53100");
}

std::string json_of(const Row& row) {
  nlohmann::json values = nlohmann::json::array();
  for (const auto& value : row) values.push_back(value ? nlohmann::json(*value) : nullptr);
  return values.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

// So that no task sees what another has left in the session.
std::optional<metastore::Connection> cleaned(std::optional<metastore::Connection> session) {
  try {
    if (session && !session->is_idle()) session->run("ROLLBACK");
    if (session) session->run("DISCARD ALL");
    return session;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace

Attempt::Attempt(const Row& taken)
    : task(taken.at(0).value()),
      ticket(taken.at(1).value()),
      principal{taken.at(2).value_or(""), taken.at(3).value_or("")},
      setup(taken.at(4).value()),
      statement(taken.at(5).value()),
      catalog_version(std::stoll(taken.at(7).value())) {
  for (const nlohmann::json& value : nlohmann::json::parse(taken.at(6).value())) {
    parameters.emplace_back();
    if (!value.is_null()) parameters.back() = value.get<std::string>();
  }
}

std::optional<Failure> Attempt::run(Deputies& deputies) const {
  if (principal.role.empty())
    return Failure{Error("42704", "the role that this runs for has been dropped"), true};
  std::optional<metastore::Connection> session;
  std::optional<Failure> failure;
  bool has_begun = false;
  try {
    session = deputies.lend(principal);
    // A transaction is prepared in the role that it began in, which recovery must then take.
    session->run(setup);
    session->run("BEGIN");
    has_begun = true;
    const metastore::Connection::Answer answer = session->execute(statement, parameters);
    session->execute(
        "SELECT shoal.finish_task($1, $2, $3, $4, $5)",
        {task, ticket, principal.role, std::to_string(answer.count), json_of(answer.first_row)});
    session->run("COMMIT");
  } catch (const Error& error) {
    failure = Failure{error, has_begun && is_statements_fault(error)};
  }
  const bool is_doubted = failure && (!has_begun || failure->error.sqlstate().starts_with("28"));
  deputies.take_back(principal, cleaned(std::move(session)), is_doubted);
  return failure;
}

}  // namespace shoal::jobs
