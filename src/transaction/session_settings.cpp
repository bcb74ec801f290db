#include "transaction/session_settings.h"

#include <algorithm>

#include "base/text.h"
#include "types/encoding.h"

namespace shoal::transaction {
namespace {

using backend::is_custom_setting;
using backend::set_config_sql;
using backend::Settings;

bool names_a_role(std::string_view name) {
  return name == "role" || name == "session_authorization";
}

// These belong to one transaction, or have no value to read back.
void drop_transient(std::vector<std::string>& names) {
  std::erase_if(names, [](const std::string& name) {
    return name == "transaction_isolation" || name == "transaction_read_only" ||
           name == "transaction_deferrable" || name == "seed";
  });
}

// The router depends on no such value.
bool is_opaque(std::string_view name) {
  return is_custom_setting(name) && !backend::is_own_setting(name);
}

// One SELECT gives them all to a connection, and it can have 1,664 columns.
void require_room_for(const Settings& settings) {
  constexpr std::size_t kMostSettings = 1500, kMostBytes = 16 << 20;
  std::size_t bytes = 0;
  for (const auto& [name, value] : settings) bytes += name.size() + (value ? value->size() : 0);
  if (settings.size() <= kMostSettings && bytes <= kMostBytes) return;
  throw Error("54000", "cannot keep more than 1500 settings, or 16 MB of them, in a session")
      .hint("Keep such values in a table.");
}

}  // namespace

SessionSettings::SessionSettings(backend::Account& account, Participants& participants,
                                 backend::ProfilePtr startup)
    : account_(account), participants_(participants), startup_(std::move(startup)) {
  discard_all();
}

void SessionSettings::discard_all() {
  state_ = {startup_, startup_};
  participants_.profile = startup_;
}

// Adds the settings that read differently once those named have changed.
void SessionSettings::add_dependants(std::vector<std::string>& names) const {
  if (std::ranges::any_of(names, names_a_role)) names.insert(names.end(), {"role", "is_superuser"});
  if (std::ranges::count(names, "client_encoding") == 0) return;
  for (const auto& [name, value] : state_.current->settings) {
    if (value && !types::is_plain_ascii(*value)) names.push_back(name);
  }
}

void SessionSettings::update(const Settings& values, bool current, bool lasting) {
  const auto updated = [&](const backend::ProfilePtr& profile, bool takes_values) {
    Settings settings = profile->settings;
    for (const auto& [name, value] : values) {
      if (!takes_values) {
        if (is_custom_setting(name)) settings.try_emplace(name);
      } else if (value || is_custom_setting(name)) {
        settings[name] = value;
      } else {
        settings.erase(name);
      }
    }
    require_room_for(settings);
    return settings == profile->settings ? profile : account_.intern(std::move(settings));
  };
  state_ = {updated(state_.current, current), updated(state_.lasting, lasting), state_.uncertain};
}

// Names that are not defined are left out: the code did not take the branch that sets them.
Task<Settings> SessionSettings::read_back(backend::Connection& connection,
                                          const std::vector<std::string>& names) const {
  Settings values = co_await read_settings(connection, names);
  for (auto& [name, value] : values) {
    // What a shard makes of RESET, since it does not know the default.
    if (backend::is_own_setting(name) && value == "") value = startup_->get(name);
  }
  co_return values;
}

Task<> SessionSettings::after_set(Participant& origin, std::vector<std::string> names, bool local) {
  drop_transient(names);
  add_dependants(names);
  Settings values;
  // Not worth reading back, since row security sets one in every transaction.
  if (local && std::ranges::all_of(names, is_opaque)) {
    for (const auto& name : names) values.try_emplace(name);
    update(values, false, false);
    co_return;
  }
  co_await show_settings(*origin.connection, names, values);
  update(values, true, !local);
}

Task<> SessionSettings::after_reset(std::vector<std::string> names, bool local) {
  if (names.empty()) {
    for (const auto& [name, value] : state_.current->settings) {
      if (!names_a_role(name) && name != "is_superuser") names.push_back(name);
    }
  }
  drop_transient(names);
  Settings values, from_startup;
  for (const auto& name : names) {
    const auto found = startup_->settings.find(name);
    values[name] = std::nullopt;
    if (found != startup_->settings.end()) values[name] = from_startup[name] = found->second;
  }
  Participant& origin = *co_await participants_.join(participants_.anchor());
  if (!from_startup.empty()) {
    const auto sql = set_config_sql(from_startup, local);
    co_await origin.connection->query(sql);
    co_await participants_.run_everywhere(sql, &origin);
  }
  add_dependants(names);
  std::erase_if(names, [&](const std::string& name) { return values.contains(name); });
  co_await show_settings(*origin.connection, names, values);
  update(values, true, !local);
}

Task<> SessionSettings::after_code(Participant& origin, std::vector<std::string> names,
                                   bool only_local) {
  if (origin.begun && std::ranges::count(names, "transaction_read_only") != 0) {
    const std::vector<std::string> mode{"transaction_read_only"};
    const Settings value = co_await read_settings(*origin.connection, mode);
    co_await participants_.run_everywhere(set_config_sql(value, true), &origin);
  }
  drop_transient(names);
  add_dependants(names);
  if (!only_local) {
    for (const auto& name : names) state_.uncertain[name] = origin.connection->shard();
  }
  if (names.empty() || !origin.begun) co_return;
  const Settings values = co_await read_back(*origin.connection, names);
  co_await participants_.run_everywhere(set_config_sql(values, true), &origin);
  Settings for_router = values;
  for (auto& [name, value] : for_router) {
    if (is_opaque(name)) value = std::nullopt;  // As for SET LOCAL, above.
  }
  update(for_router, true, false);
}

std::string SessionSettings::before_prepare() const {
  if (state_.current->current_user == state_.lasting->current_user) return "";
  const Settings role{
      {"session_authorization", std::string(state_.lasting->get("session_authorization"))},
      {"role", std::string(state_.lasting->get("role"))}};
  // Deferred triggers must still run as the client's role.
  return "SET CONSTRAINTS ALL IMMEDIATE; " + set_config_sql(role, true) + "; ";
}

Task<> SessionSettings::after_commit() {
  const auto uncertain = std::exchange(state_.uncertain, {});
  for (auto& [shard, member] : participants_.held()) {
    std::vector<std::string> names;
    for (const auto& [name, origin] : uncertain) {
      if (origin == shard) names.push_back(name);
    }
    if (member.active) member.connection->profile = nullptr;
    if (!names.empty()) update(co_await read_back(*member.connection, names), true, true);
  }
  for (auto& [shard, member] : participants_.held()) {
    if (member.active && uncertain.empty()) member.connection->profile = state_.lasting;
  }
  participants_.profile = state_.current = state_.lasting;
  disturbed_ = false;
}

void SessionSettings::after_rollback() {
  // A procedure may have committed a change, and PREPARE TRANSACTION keeps one.
  for (auto& [shard, member] : participants_.held()) {
    if (member.active && disturbed_) member.connection->profile = nullptr;
  }
  state_ = {participants_.profile, participants_.profile};
  disturbed_ = false;
}

}  // namespace shoal::transaction
