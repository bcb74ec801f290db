// Fills a table or a materialized view on the home shard with the rows of a query across shards.
// metastore/sql/materialized.sql is the other half.

#include <fmt/format.h>

#include "executor/across.h"
#include "executor/actions.h"
#include "executor/enlist.h"

namespace shoal::executor {
namespace {

using transaction::Participant;

// A query that the home shard can answer alone.
struct Source {
  std::string sql;
  Parameters parameters;
};

// A relation's columns: their quoted names, and their types with modifiers and collations.
class Columns {
 public:
  static Task<Columns> of(Participant& home, std::string_view relation) {
    Columns columns;
    columns.rows_ =
        co_await home.connection->query("SELECT * FROM shoal.typed_columns($1)", {relation});
    if (columns.rows_.empty()) {
      throw unsupported("cannot fill a relation without columns across shards",
                        "Select at least one column.");
    }
    co_return columns;
  }

  // Rows lose their domains and modifiers on the way from the shards. An outer join may have put
  // NULL where a domain allows none, so that is not cast.
  std::string select_from(std::string_view query) const {
    const std::string items =
        list("c{0}::{2} AS {1}", "(SELECT c{0}::{2} WHERE c{0} IS DISTINCT FROM NULL) AS {1}");
    return fmt::format("SELECT {} FROM ({}) AS source ({})", items, query,
                       gather::column_list(rows_.size()));
  }
  std::string select_nulls() const {
    const std::string_view item = "NULL::{2} AS {1}";
    return "SELECT " + list(item, item);
  }

 private:
  std::string list(std::string_view plain_item, std::string_view domain_item) const {
    std::vector<std::string> items;
    items.reserve(rows_.size());
    for (const Row& row : rows_) {
      const std::string_view item = row.at(2) == "t" ? domain_item : plain_item;
      items.push_back(fmt::format(fmt::runtime(item), items.size(), row.at(0).value_or(""),
                                  row.at(1).value_or("")));
    }
    return fmt::format("{}", fmt::join(items, ", "));
  }

  Rows rows_;
};

// The relation that a statement would create.
struct Model {
  Columns columns;
  std::string stored_query;  // For a materialized view.
};

const std::string& secret(Context& context) {
  return context.participants().cluster().control().secret();
}

Task<std::optional<std::string>> find_oid(Participant& home, std::string_view name) {
  Rows rows =
      co_await home.connection->query("SELECT pg_catalog.to_regclass($1)::pg_catalog.oid", {name});
  co_return std::move(rows.at(0).at(0));
}

// Such positions count in a text that the client did not send.
template <typename Result>
Task<Result> without_position(Task<Result> work) {
  try {
    co_return co_await std::move(work);
  } catch (Error& error) {
    error.erase('P');
    throw;
  }
}

Task<Source> gather_source(Context& context, std::string_view sql, const Portal& client_portal,
                           bool for_view) {
  const std::vector<Oid>& types = client_portal.statement->description->parameters;
  Portal query;
  query.statement = co_await context.statements.plan(sql, types);
  query.bind.values = client_portal.bind.values;
  const auto& routed = std::get<planner::Routed>(query.plan().action);
  // One server undoes or forbids these in a refresh.
  if (for_view && needs_follow_up(query.plan())) {
    throw unsupported(
        "cannot fill a materialized view across shards with a query that changes "
        "settings, session state or reference tables",
        "Keep such functions out of the view.");
  }
  const ShardSet shards = routed.route->shards(query.bind.values);
  if (shards.empty() || shards.back() == kHomeShard) {
    co_await enlist(context, query, {kHomeShard});
    co_return Source{std::string(sql), Parameters(query.bind.values, types)};
  }
  Gathered gathered = co_await gather_rows(context, query);
  co_await enlist(context, query, {kHomeShard});  // It must read the same clock.
  co_return Source{gathered.survey->finish_sql, std::move(gathered.parameters)};
}

// Binds the query now, and so with the present role's rights. Returns the cursor's name.
Task<std::string> open_cursor(Context& context, Participant& home, const Source& source,
                              const Columns& columns) {
  const std::string sql = columns.select_from(source.sql);
  std::string name = new_portal_name(context);
  send_binding(*home.connection, *context.participants().catalog(),
               {.statement = {sql, source.parameters.types()},
                .values = source.parameters.values(),
                .portal = name});
  home.connection->sync();
  co_await without_position(home.connection->result());
  co_return name;
}

// Runs a statement that fills a materialized view, which takes the cursor's rows.
Task<Outcome> with_offer(Context& context, Participant& home, std::string_view cursor,
                         Task<Outcome> statement) {
  co_await home.connection->query("SELECT shoal.offer_cursor($1, $2)", {secret(context), cursor});
  Outcome outcome = co_await std::move(statement);
  // IF NOT EXISTS may have left them for another view to take.
  home.connection->send_close_portal(cursor);
  co_await home.connection->query("SELECT shoal.take_offered_cursor()");
  co_return outcome;
}

// Creates the relation on home, and takes it back: its name could hide one that the query reads.
// Any fault in the client's statement shows here. Returns nothing if IF NOT EXISTS applies.
Task<std::optional<Model>> find_model(Context& context, const Portal& portal, Participant& home,
                                      const planner::CreateAs& create) {
  backend::Connection& connection = *home.connection;
  connection.send_quietly("SAVEPOINT shoal_model");
  const bool exists = (co_await find_oid(home, create.name)).has_value();
  const std::string sql = create.head + create.query + " WITH NO DATA";
  if (portal.simple) {
    connection.send_query(sql);
  } else {
    const Request request{.statement = {sql, portal.statement->description->parameters},
                          .values = portal.bind.values,
                          .describe = context.client.owes_description};
    send_request(connection, portal.catalog(), request, context.client);
  }
  for (Relay relay(context.client, portal.catalog(), kHomeShard); connection.busy();) {
    const wire::Message message = co_await connection.next();
    if (message.type() != wire::from_server::kNotice) relay.take(message);
  }

  std::optional<Model> model;
  if (!exists) model = Model{co_await Columns::of(home, create.name)};
  if (model && create.materialized) {
    const Rows rows = co_await connection.query("SELECT shoal.gathering_query($1, $2)",
                                                {create.name, create.query});
    model->stored_query = rows.at(0).at(0).value_or("");
  }
  connection.send_quietly("ROLLBACK TO shoal_model");
  co_await connection.query("RELEASE shoal_model");
  co_return model;
}

// Creates the relation from `home_query` on home, and empty from `shard_query` elsewhere.
Task<Outcome> create_from(Context& context, const Portal& client_portal,
                          const planner::CreateAs& create, std::string home_query,
                          std::string shard_query, Parameters parameters) {
  const Planned& original = *client_portal.statement;
  Portal portal;
  portal.statement = std::make_shared<Planned>(
      Planned{create.head + " " + home_query + (create.with_data ? "" : " WITH NO DATA"),
              {parameters.types().begin(), parameters.types().end()},
              original.plan,
              original.catalog});
  portal.bind.values.assign(parameters.values().begin(), parameters.values().end());
  if (create.temporary) {
    co_return co_await without_position(run_on_shards(context, portal, {kHomeShard}));
  }
  const auto& ddl = portal.statement->plan.action.emplace<planner::Broadcast>(
      planner::Broadcast{.shard_sql = create.head + " " + shard_query + " WITH NO DATA",
                         .shards_take_parameters = false});
  co_return co_await without_position(run(context, portal, ddl));
}

Task<Outcome> create_table(Context& context, const Portal& portal, const planner::CreateAs& create,
                           const Columns& columns) {
  const std::string nulls = columns.select_nulls();
  if (!create.with_data) {
    co_return co_await create_from(context, portal, create, nulls, nulls, {{}, {}});
  }
  Source source = co_await without_position(gather_source(context, create.query, portal, false));
  co_return co_await create_from(context, portal, create, columns.select_from(source.sql), nulls,
                                 std::move(source.parameters));
}

Task<Outcome> create_view(Context& context, const Portal& portal, Participant& home,
                          const planner::CreateAs& create, const Model& model) {
  Task<Outcome> creation =
      create_from(context, portal, create, model.stored_query, model.stored_query, {{}, {}});
  if (!create.with_data) co_return co_await std::move(creation);
  const Source source =
      co_await without_position(gather_source(context, create.query, portal, true));
  const std::string cursor = co_await open_cursor(context, home, source, model.columns);
  co_return co_await with_offer(context, home, cursor, std::move(creation));
}

Task<> set_locally(Context& context, Participant& home, const backend::Settings& settings) {
  std::vector<std::string> names;
  for (const auto& [name, value] : settings) names.push_back(name);
  co_await context.participants().run_everywhere(backend::set_config_sql(settings, true));
  co_await context.transaction.settings().after_set(home, std::move(names), true);
}

// With the caller's search_path, the owner's functions could capture the query's calls.
Task<backend::Settings> become(Context& context, Participant& home, const std::string& owner) {
  const std::vector<std::string> names{"role", "search_path"};
  backend::Settings before;
  co_await backend::show_settings(*home.connection, names, before);
  const backend::Settings settings{{"role", owner}, {"search_path", "pg_catalog, pg_temp"}};
  co_await set_locally(context, home, settings);
  co_return before;
}

}  // namespace

Task<Outcome> run(Context& context, Portal& portal, const planner::CreateAs& create) {
  context.transaction.open_implicit();
  co_await describe_portal(context, portal);
  Participant& home = *(co_await enlist(context, portal, {kHomeShard})).front();
  const std::optional<Model> model = co_await find_model(context, portal, home, create);
  if (!model) {
    // Home gives the notice and the tag. If the relation has gone since, this must fail.
    const std::string query = "SELECT * FROM shoal.gathered_rows() AS gathered (c int)";
    home.connection->send_query(create.head + " " + query);
    co_return co_await relay_answer(context, portal, home);
  }
  if (create.materialized) co_return co_await create_view(context, portal, home, create, *model);
  co_return co_await create_table(context, portal, create, model->columns);
}

Task<Outcome> run(Context& context, Portal& portal, const planner::Refresh& refresh) {
  context.transaction.open_implicit();
  co_await describe_portal(context, portal);
  context.client.describe();
  Participant& home = *(co_await enlist(context, portal, {kHomeShard})).front();
  const std::string view = std::to_string(refresh.view);
  const Rows owner = co_await home.connection->query("SELECT shoal.begin_refresh($1, $2)",
                                                     {secret(context), view});
  if (owner.empty()) co_return co_await run_on_shards(context, portal, {kHomeShard});

  std::optional<backend::Settings> own_settings;
  if (const auto& role = owner[0].at(0)) own_settings = co_await become(context, home, *role);
  // Types are spelled for the search_path that is now in force.
  const Columns columns = co_await Columns::of(home, view);
  const Source source =
      co_await without_position(gather_source(context, refresh.query, portal, true));
  const std::string cursor = co_await open_cursor(context, home, source, columns);
  if (own_settings) co_await set_locally(context, home, *own_settings);

  Outcome outcome =
      co_await with_offer(context, home, cursor, run_on_shards(context, portal, {kHomeShard}));
  if (co_await find_oid(home, refresh.name) != view) {
    throw Error("40001", "could not refresh a materialized view that has just been replaced")
        .hint("Run the transaction again.");
  }
  co_return outcome;
}

}  // namespace shoal::executor
