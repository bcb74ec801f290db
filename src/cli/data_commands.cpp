#include "cli/administration.h"
#include "cli/command.h"

namespace shoal::cli {
namespace {

constexpr const char* kTableHelp = "A table, as SQL names it";
constexpr const char* kKeyHelp = "A value of the shard key";
constexpr const char* kKeyspaceHelp = "The keyspace's name";
constexpr const char* kChosenKeyspaceHelp = "The keyspace [that of the key's type]";

void add_table(CLI::App& app) {
  auto& group = add_group(app, "table", "List tables, and say where their rows live");
  Command(group, "list", "List the tables")
      .lists("SELECT * FROM shoal.tables ORDER BY schema, name", "There are no tables.");
  Command(group, "distribute", "Shard a table, online")
      .argument("TABLE", kTableHelp)
      .argument("COLUMN", "Its shard key")
      .option("keyspace", "NAME", kChosenKeyspaceHelp)
      .moves_keys()
      .starts("distribute");
  Command(group, "replicate", "Keep a whole copy of a table on every shard")
      .argument("TABLE", kTableHelp)
      .moves_keys()
      .starts("replicate");
  Command(group, "undistribute", "Bring a table back to the home shard")
      .argument("TABLE", kTableHelp)
      .moves_keys()
      .starts("undistribute");
  Command(group, "scope-foreign-key", "Say whether a foreign key stays within one shard key")
      .argument("TABLE", kTableHelp)
      .argument("CONSTRAINT", "The foreign key's name")
      .argument("SCOPE", "tenant or cluster")
      .starts("scope_foreign_key");
}

void add_keyspace(CLI::App& app) {
  auto& group = add_group(app, "keyspace", "List and make keyspaces, and split their ranges");
  Command(group, "list", "List the keyspaces")
      .lists("SELECT * FROM shoal.keyspaces ORDER BY name", "There are no keyspaces.");
  Command(group, "placements", "Show which shard owns which slots or ranges")
      .argument("KEYSPACE", kKeyspaceHelp)
      .lists("SELECT * FROM shoal.placements WHERE keyspace = $1",
             "No hash or range keyspace has that name.");
  Command(group, "assignments", "Show where a directory's or a geo keyspace's keys are")
      .argument("KEYSPACE", kKeyspaceHelp)
      .lists("SELECT * FROM shoal.assignments WHERE keyspace = $1",
             "No key is assigned in a keyspace of that name.");
  Command(group, "create", "Make a keyspace")
      .argument("NAME", kKeyspaceHelp)
      .argument("KEY_TYPE", "The type of its keys, such as bigint")
      .option("strategy", "STRATEGY", "hash, range, directory or geo [hash]")
      .option("placement", "PLACEMENT", "balanced, ring, rendezvous or modulo [balanced]")
      .calls("create_keyspace");
  Command(group, "split", "Cut a range, and give its upper part to a shard")
      .argument("KEYSPACE", kKeyspaceHelp)
      .argument("AT", "The first key of the upper part")
      .argument("SHARD", "The shard that gets it")
      .moves_keys()
      .starts("split");
  Command(group, "merge", "Join two ranges")
      .argument("KEYSPACE", kKeyspaceHelp)
      .argument("AT", "The first key of the upper range")
      .option("shard", "NAME", "The shard that gets both [the lower range's]")
      .moves_keys()
      .starts("merge");
  Command(group, "auto-split", "Split ranges whenever they outgrow a size")
      .argument("KEYSPACE", kKeyspaceHelp)
      .argument_or_off("MAX_SIZE", "Such as 50GB")
      .moves_keys()
      .calls("auto_split");
  Command(group, "assign", "Give a directory's key its shard, or a geo key its region")
      .argument("KEYSPACE", kKeyspaceHelp)
      .argument("KEY", kKeyHelp)
      .argument("PLACE", "A shard or a region")
      .moves_keys()
      .starts("assign");
}

void add_key(CLI::App& app) {
  auto& group = add_group(app, "key", "Find, move and salt single keys");
  const auto of_key = [&group](const std::string& verb, const std::string& purpose) {
    return Command(group, verb, purpose).argument("TABLE", kTableHelp).argument("KEY", kKeyHelp);
  };
  Command(group, "hot", "List the busiest keys, with their remedies")
      .lists("TABLE shoal.hot_keys", "No key stands out.");
  of_key("locate", "Name a key's shard").runs([](Console& console, const Call& call) {
    console.show_text(console.call("shard_for", call));
  });
  Command(group, "pins", "List the keys that a rebalance leaves alone")
      .lists("TABLE shoal.pins", "No key is pinned.");
  Command(group, "salts", "List the salted keys").lists("TABLE shoal.salts", "No key is salted.");
  of_key("move", "Move a key to a shard, and pin it there")
      .argument("SHARD", "The shard that gets it")
      .moves_keys()
      .starts("move_key");
  of_key("unpin", "Let the next rebalance move a key again").calls("unpin_key");
  of_key("salt", "Spread one key's rows over several shards")
      .argument("WAYS", "Into how many parts")
      .option("by", "COLUMN", "The column that picks a row's part [one of the primary key]")
      .moves_keys()
      .starts("salt");
  of_key("unsalt", "Gather a salted key's rows again").moves_keys().starts("unsalt");
}

void add_index(CLI::App& app) {
  auto& group = add_group(app, "index", "List, make and drop global indexes");
  Command(group, "list", "List the global indexes")
      .lists("TABLE shoal.indexes", "There are no global indexes.");
  Command(group, "create", "Index a column across the shards, for look-ups")
      .argument("TABLE", kTableHelp)
      .argument("COLUMN", "The column")
      .starts("create_index");
  Command(group, "drop", "Drop such an index")
      .argument("TABLE", kTableHelp)
      .argument("COLUMN", "The column")
      .calls("drop_index");
}

void add_copy(CLI::App& app) {
  auto& group = add_group(app, "copy", "List, make and verify second copies");
  Command(group, "list", "List the second copies, with their lag")
      .lists("TABLE shoal.copies", "There are no second copies.");
  Command(group, "create", "Keep a read-only copy of a table under another shard key")
      .argument("NAME", "The copy's name")
      .argument("TABLE", kTableHelp)
      .argument("KEY_COLUMN", "The copy's shard key")
      .option("keyspace", "NAME", kChosenKeyspaceHelp)
      .limits_rate()
      .starts("create_copy");
  Command(group, "verify", "Compare a copy with its table")
      .argument("NAME", "The copy's name")
      .limits_rate()
      .starts("verify_copy");
}

void add_view(CLI::App& app) {
  auto& group = add_group(app, "view", "Keep materialized views fresh");
  Command(group, "list", "List the views that are kept fresh")
      .lists("TABLE shoal.refreshes", "No view is kept fresh.");
  Command(group, "refresh-every", "Refresh a materialized view at an interval")
      .argument("VIEW", "The materialized view")
      .argument_or_off("INTERVAL", "Such as '5 minutes'")
      .option("time_zone", "ZONE", "The time zone of its query [the session's]")
      .calls("refresh_every");
}

void add_function(CLI::App& app) {
  auto& group = add_group(app, "function", "Send functions to the shard of an argument");
  Command(group, "list", "List the routed functions")
      .lists("TABLE shoal.functions", "No function is routed.");
  Command(group, "route", "Run a function on the shard of one argument")
      .argument("FUNCTION", "With its argument types, such as 'pay(bigint, numeric)'")
      .argument_or_off("ARGUMENT", "The argument's name")
      .option("keyspace", "NAME", kChosenKeyspaceHelp)
      .calls("route_function");
}

void add_saga(CLI::App& app) {
  auto& group = add_group(app, "saga", "Define, start and list sagas");
  Command(group, "list", "List the latest 100 sagas")
      .lists("SELECT * FROM shoal.sagas ORDER BY id DESC LIMIT 100", "There are no sagas.");
  Command(group, "definitions", "List the sagas that can be started")
      .lists("TABLE shoal.saga_definitions", "No saga is defined.");
  Command(group, "define", "Make, replace or remove a saga's definition")
      .argument("NAME", "The saga's name")
      .argument_or_off("STEPS", "A JSON array, such as \"$(cat steps.json)\"")
      .option("search_path", "SCHEMAS", "The search path of its steps [the session's]")
      .calls("define_saga");
  Command(group, "start", "Start a saga")
      .argument("NAME", "The saga's name")
      .argument("ARGUMENTS", "A JSON object")
      .option("request_id", "TEXT", "A repeated one starts nothing new")
      .starts("start_saga");
  Command(group, "skip-undo", "Count a stuck undo as done")
      .argument("JOB", "The saga's job")
      .argument("STEP", "The step's name")
      .calls("skip_undo");
}

}  // namespace

void add_data_commands(CLI::App& app) {
  add_table(app);
  add_keyspace(app);
  add_key(app);
  add_index(app);
  add_copy(app);
  add_view(app);
  add_function(app);
  add_saga(app);
  Command(app, "statements", "List the statements that fan out most")
      .lists("TABLE shoal.statements", "No statement has fanned out lately.");
}

}  // namespace shoal::cli
