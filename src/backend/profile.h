#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "backend/router_settings.h"
#include "base/task.h"

namespace shoal::backend {

class Connection;

// By lower-case name, as SHOW prints them. A custom setting with no value exists, at its default.
using Settings = std::map<std::string, std::optional<std::string>, std::less<>>;

// A session's settings. Equal ones of one role are one object, so pointers can be compared.
struct Profile {
  // Throws 0A000 for a client encoding that Shoal cannot read, and 22023 for a bad value of one
  // of its own settings.
  explicit Profile(Settings values);

  std::string_view get(std::string_view name) const;

  Settings settings;
  std::string current_user;
  std::string isolation;
  RouterSettings router;
  std::vector<std::string> custom_names;  // Sorted.
  // Equal for profiles under which the same text parses to the same statement.
  std::string environment;
};
using ProfilePtr = std::shared_ptr<const Profile>;

constexpr std::string_view kTempBuffers = "temp_buffers";
// Marks the connections of shared writes, whose short timeouts must reach nothing else.
constexpr std::string_view kForBatches = "shoal.for_batches";

inline bool is_custom_setting(std::string_view name) {
  return name.find('.') != std::string_view::npos;
}

// SQL that gives a setting a value, or its default.
std::string set_config_sql(const Settings& settings, bool local);

// Gives a connection outside any transaction exactly these settings.
Task<> apply_settings(Connection& connection, const Settings& settings);
// Leaves the others as they are.
Task<> add_settings(Connection& connection, const Settings& wanted);

// Leaves out names that are not defined.
Task<Settings> read_settings(Connection& connection, std::span<const std::string> names);

// Reads settings without taking a snapshot, and stores them in `into`.
Task<> show_settings(Connection& connection, std::span<const std::string> names, Settings& into);

}  // namespace shoal::backend
