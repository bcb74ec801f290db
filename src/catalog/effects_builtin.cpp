#include <algorithm>
#include <initializer_list>

#include "catalog/catalog.h"

namespace shoal::catalog {
namespace {

// A pattern is a name, in which one `*` may stand for any text.
bool matches(std::string_view name, std::initializer_list<std::string_view> patterns) {
  return std::ranges::any_of(patterns, [name](std::string_view pattern) {
    const std::size_t star = pattern.find('*');
    if (star == std::string_view::npos) return name == pattern;
    return name.starts_with(pattern.substr(0, star)) && name.ends_with(pattern.substr(star + 1));
  });
}

// Most pg_ functions inspect one server. These give the same answer on every shard.
bool is_portable(std::string_view name) {
  return matches(name, {"pg_char_to_encoding", "pg_client_encoding", "pg_collation_for",
                        "pg_column_compression", "pg_column_size", "pg_encoding_to_char",
                        "pg_get_serial_sequence", "pg_has_role", "pg_input_*", "pg_notify",
                        "pg_sleep*", "pg_timezone_*", "pg_trigger_depth", "pg_typeof"});
}

bool shows_connection(std::string_view name) {
  return matches(name,
                 {"current_query", "inet_client_*", "inet_server_*", "mxid_age", "pg_backend_pid",
                  "pg_current_*", "pg_cursor", "pg_listening_channels", "pg_my_temp_schema",
                  "pg_prepared_statement", "pg_stat_*", "txid_current*"});
}

bool is_large_object_call(std::string_view name) {
  return matches(name, {"lo_*", "loread", "lowrite"});
}

bool needs_home(std::string_view name) {
  return (name.starts_with("pg_") && !is_portable(name)) || is_large_object_call(name) ||
         matches(name, {"setval",
                        "setseed",
                        "txid_*",
                        "inet_server_*",
                        "mxid_age",
                        "acl*",
                        "amvalidate",
                        "binary_upgrade_*",
                        "brin_*summarize_*",
                        "gin_clean_pending_list",
                        "currtid2",
                        "*_description",
                        "format_type",
                        "oidvectortypes",
                        "has_*_privilege",
                        "row_security_active",
                        "regclass",
                        "reg*in",
                        "reg*out",
                        "to_reg*"});
}

std::string hint_for_home_function(const std::string& name) {
  if (!needs_home(name) && !matches(name, {"currval", "lastval"})) return "";
  if (matches(name, {"txid_current*", "pg_current_xact_id*"})) {
    return "Each shard has its own " + name +
           "(). Tell transactions apart by a value that you give SET LOCAL.";
  }
  if (matches(name, {"pg_advisory_*", "pg_try_advisory_*"})) {
    return "Only the home shard keeps the locks of " + name +
           "(). Lock a row with SELECT ... FOR UPDATE.";
  }
  return "Keep " + name + "() out of that code.";
}

// These run a query, or read tables, named by their arguments.
bool runs_sql(std::string_view name) {
  return matches(name,
                 {"*_to_xml", "*_to_xmlschema", "*_to_xml_and_xmlschema", "ts_stat", "ts_rewrite"});
}

bool writes(std::string_view name) {
  return matches(name,
                 {"lo_creat*", "lo_from_bytea", "lo_import", "lo_put", "lo_truncate*", "lo_unlink",
                  "lowrite", "pg_notify", "pg_logical_emit_message", "nextval", "setval"});
}

bool holds_state(std::string_view name) {
  return matches(name, {"pg_advisory_lock*", "pg_advisory_unlock*", "pg_try_advisory_lock*",
                        "pg_backup_*", "pg_create_*_replication_slot", "pg_copy_*_replication_slot",
                        "pg_replication_origin_session_*"});
}

// The exceptions either keep no state, or are how a client asks which server answers.
bool needs_primary(std::string_view name, const Function& function) {
  if (matches(name, {"random", "random_normal", "gen_random_uuid", "clock_timestamp", "timeofday",
                     "pg_sleep*", "pg_is_in_recovery", "pg_last_wal_*",
                     "pg_last_xact_replay_timestamp", "inet_server_*"})) {
    return false;
  }
  return function.volatility == 'v' || shows_connection(name) || needs_home(name);
}

}  // namespace

void derive_builtin_effects(Functions& builtins) {
  for (auto& [name, function] : builtins) {
    if (function.volatility == 'i') continue;
    function.effects = {.unshareable = function.volatility == 'v' || shows_connection(name),
                        .writes = writes(name),
                        .notifies = name == "pg_notify",
                        .dynamic_sql = runs_sql(name),
                        .needs_home = needs_home(name),
                        .needs_primary = needs_primary(name, function),
                        .draws = name == "nextval",
                        .holds_state = holds_state(name),
                        .reads_sequence_state = matches(name, {"currval", "lastval", "setseed"}),
                        .changes_settings = name == "set_config",
                        .home_hint = hint_for_home_function(name)};
  }
}

}  // namespace shoal::catalog
