#include "backend/profile.h"

#include "backend/connection.h"
#include "base/text.h"
#include "types/encoding.h"

namespace shoal::backend {
namespace {

// What must change to get from `from` to `to`; nothing if the roles differ, or the encodings in
// which the values are written.
std::optional<Settings> difference(const Settings& from, const Settings& to) {
  Settings changes;
  for (const auto& [name, value] : from) {
    if (!to.contains(name)) changes[name] = std::nullopt;
  }
  for (const auto& [name, value] : to) {
    const auto old = from.find(name);
    if (old == from.end() || old->second != value) changes[name] = value;
  }
  for (const auto* name : {"role", "session_authorization", "client_encoding"}) {
    if (changes.contains(name)) return std::nullopt;
  }
  return changes;
}

// PostgreSQL prints offsets of 16 hours or more, but rejects them as input, or reads "-100" as
// "-1:00". So a time that went from shard to shard as text could change. At 15, daylight time may
// add the rest. Such a zone is spelled as in POSIX: "<-100>+100" or "A20B19:30,M3.2.0,M11.1.0".
bool may_print_unreadable_offset(std::string_view zone) {
  constexpr int kTooManyHours = 15;
  int hours = 0;
  bool counts = true;  // Not in an abbreviation, or in minutes.
  bool is_quoted = false;
  for (const char c : zone.substr(0, zone.find(','))) {
    if (c < '0' || c > '9') {
      is_quoted = c == '<' || (is_quoted && c != '>');
      counts = !is_quoted && c != ':';
      hours = 0;
    } else if (counts) {
      hours = hours * 10 + (c - '0');
      if (hours >= kTooManyHours) return true;
    }
  }
  return false;
}

}  // namespace

Profile::Profile(Settings values) : settings(std::move(values)) {
  if (types::embeds_ascii(get("client_encoding"))) {
    throw unsupported("cannot use client encoding " + std::string(get("client_encoding")),
                      "Use UTF8, or another encoding that a server can have.");
  }
  if (may_print_unreadable_offset(get("timezone"))) {
    throw unsupported("cannot use time zone " + std::string(get("timezone")),
                      "Use one that is less than 15 hours from UTC. A bare number is in hours.");
  }
  current_user = get("role") == "none" ? get("session_authorization") : get("role");
  isolation = get("default_transaction_isolation");
  for (const auto& [name, value] : kOwnSettings) router.set(name, value);
  for (const auto& [name, value] : settings) {
    if (value) router.set(name, *value);
    if (is_custom_setting(name)) {
      custom_names.push_back(name);
    } else if (name != "application_name" && value) {
      environment.append(name).append(1, '\0').append(*value).append(1, '\0');
    }
  }
}

std::string_view Profile::get(std::string_view name) const {
  const auto found = settings.find(name);
  if (found == settings.end() || !found->second) return "";
  return *found->second;
}

std::string set_config_sql(const Settings& settings, bool local) {
  std::string sql = "SELECT NULL";
  const auto add = [&](const Settings::value_type& setting) {
    sql += ", pg_catalog.set_config(" + quote_literal(setting.first) + ", ";
    sql += setting.second ? quote_literal(*setting.second) : "NULL";
    sql += local ? ", true)" : ", false)";
  };
  for (const auto& setting : settings) {
    const auto& name = setting.first;
    if (name != "role" && name != "session_authorization" && name != "is_superuser") add(setting);
  }
  // Last, as they may give up rights; and the first of them resets the second.
  for (const auto* name : {"session_authorization", "role"}) {
    if (const auto found = settings.find(name); found != settings.end()) add(*found);
  }
  return sql;
}

Task<> apply_settings(Connection& connection, const Settings& settings) {
  const auto known = std::exchange(connection.profile, nullptr);
  // Another role may lack the right to make the changes.
  const bool is_own_role = known && known->current_user == connection.link().role;
  const auto changes = is_own_role ? difference(known->settings, settings) : std::nullopt;
  if (!changes) {
    for (const auto* reset : {"RESET SESSION AUTHORIZATION", "RESET ROLE", "RESET ALL"}) {
      connection.send_quietly(reset);
    }
  }
  co_await add_settings(connection, changes ? *changes : settings);
}

Task<> add_settings(Connection& connection, const Settings& wanted) {
  // The other values are written in this encoding.
  if (const auto encoding = wanted.find("client_encoding"); encoding != wanted.end()) {
    connection.send_quietly(set_config_sql({*encoding}, false));
  }
  for (const auto& [name, value] : wanted) connection.note_setting(name);
  co_await connection.query(set_config_sql(wanted, false));
}

Task<Settings> read_settings(Connection& connection, std::span<const std::string> names) {
  std::string sql = "SELECT NULL";
  for (const auto& name : names)
    sql += ", pg_catalog.current_setting(" + quote_literal(name) + ", true)";
  const auto row = (co_await connection.query(sql)).at(0);
  Settings values;
  for (std::size_t i = 0; i < names.size(); ++i) {
    if (row.at(i + 1)) values[names[i]] = row[i + 1];
  }
  co_return values;
}

Task<> show_settings(Connection& connection, std::span<const std::string> names, Settings& into) {
  if (names.empty()) co_return;
  std::string sql;
  for (const auto& name : names) sql += "SHOW " + quote_name(name) + ";";
  connection.send_query(sql);
  const auto rows = (co_await connection.result()).rows;
  for (std::size_t i = 0; i < names.size(); ++i) into[names[i]] = rows.at(i).at(0);
}

}  // namespace shoal::backend
