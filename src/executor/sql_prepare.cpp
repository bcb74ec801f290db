// PREPARE, EXECUTE and DEALLOCATE. As in PostgreSQL, they share their names with Parse.

#include <fmt/core.h>

#include "executor/actions.h"
#include "executor/enlist.h"
#include "executor/executor.h"

namespace shoal::executor {
namespace {

Task<std::vector<Oid>> find_types(Context& context, const std::vector<std::string>& names) {
  std::vector<Oid> types;
  for (const auto& name : names) {
    auto& home = *co_await context.participants().join(kHomeShard);
    const auto rows =
        co_await home.connection->query("SELECT $1::pg_catalog.regtype::pg_catalog.oid", {name});
    types.push_back(std::stoul(*rows.at(0).at(0)));
  }
  co_return types;
}

// The home shard executes "SELECT $1, $2..." with the client's arguments, which evaluates and
// converts them by EXECUTE's own rules. Returns them as the body of a binary DataRow.
Task<std::string> evaluate_arguments(Context& context, const Portal& portal,
                                     const planner::Execute& execute,
                                     const std::vector<Oid>& types) {
  std::string sql = "SELECT $1";
  for (std::size_t i = 2; i <= types.size(); ++i) sql += fmt::format(", ${}", i);
  const auto echo = co_await context.statements.plan(sql, types);
  const std::string query = "SELECT " + execute.arguments_sql;
  auto& home = *co_await enlist_to_evaluate(context, portal, query);
  backend::Connection& connection = *home.connection;
  const auto arguments = connection.edited(query).value_or(query).substr(query.find(' '));
  connection.send_parse({echo->sql, echo->types, echo->id});
  connection.send_parse({"EXECUTE " + backend::statement_name(echo->id) + arguments});
  connection.send_bind("", 0, {}, wire::kAllBinary);
  connection.send_execute("", 0);
  connection.sync();
  std::string row;
  while (connection.busy()) {
    const auto message = co_await connection.next();
    if (message.type() == wire::from_server::kDataRow) row = message.body();
  }
  co_return row;
}

}  // namespace

Task<Outcome> run(Context& context, Portal& portal, const planner::Prepare& prepare) {
  context.client.describe();
  const auto types = co_await find_types(context, prepare.type_sql);
  PlannedPtr planned;
  try {
    planned = co_await context.statements.plan(portal.text().substr(prepare.body_offset), types);
    co_await context.statements.describe(*planned);
  } catch (Error& error) {
    shift_position(error, portal.text().substr(0, prepare.body_offset), context);
    throw;
  }
  context.statements.add(prepare.name, {planned, planned->description});
  co_return Outcome{"PREPARE"};
}

Task<> bind_prepared(Context& context, Portal& portal, const planner::Execute& execute) {
  auto& target = context.statements.find(execute.name);
  if (!context.statements.is_valid(target)) co_await context.statements.revalidate(target);
  if (std::holds_alternative<planner::Execute>(target.planned->plan.action)) {
    throw unsupported("cannot EXECUTE a statement that is itself an EXECUTE",
                      "Execute the inner one.");
  }
  const auto types = target.description->parameters;
  if (!types.empty() && types.size() != execute.argument_count) {
    throw Error("42601", fmt::format("wrong number of parameters for prepared statement \"{}\"",
                                     execute.name))
        .detail(fmt::format("Expected {} parameters but got {}.", types.size(),
                            execute.argument_count));
  }
  portal.bind.values.clear();
  if (!types.empty()) {
    portal.message = co_await evaluate_arguments(context, portal, execute, types);
    portal.bind.portal = portal.bind.statement = {};
    wire::Reader reader(std::string_view(portal.message).substr(2));
    for (const Oid type : types) portal.bind.values.push_back({reader.value(), true, type});
  }
  portal.statement = target.planned;
  portal.simple = false;
  portal.named_statement = true;
}

Task<Outcome> run(Context& context, Portal& portal, const planner::Execute& execute) {
  context.client.acknowledge_bind();
  try {
    co_await bind_prepared(context, portal, execute);
    co_return co_await executor::execute(context, portal);
  } catch (Error& error) {
    error.erase('P');  // It counts in a text that the client did not send.
    throw;
  }
}

Task<Outcome> run(Context& context, Portal&, const planner::Deallocate& deallocate) {
  context.client.describe();
  if (!deallocate.name) {
    context.statements.remove_named();
    co_return Outcome{"DEALLOCATE ALL"};
  }
  context.statements.find(*deallocate.name);
  context.statements.remove(*deallocate.name);
  co_return Outcome{"DEALLOCATE"};
}

}  // namespace shoal::executor
