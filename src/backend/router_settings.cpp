#include "backend/router_settings.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <span>
#include <string>

#include "base/error.h"
#include "base/text.h"

namespace shoal::backend {
namespace {

struct Unit {
  std::string_view name;
  double size;
};
constexpr Unit kBytes[] = {{"", 0x1p10},   {"B", 1},       {"kB", 0x1p10},
                           {"MB", 0x1p20}, {"GB", 0x1p30}, {"TB", 0x1p40}};
constexpr Unit kMilliseconds[] = {{"", 1},      {"ms", 1},    {"s", 1e3},
                                  {"min", 6e4}, {"h", 3.6e6}, {"d", 8.64e7}};

constexpr double kLeastGatherLimit = 0x1p10;
// The finishing query's Bind must stay below the protocol's 1 GB.
constexpr double kMostGatherLimit = 1000 * 0x1p20;

std::optional<double> read_quantity(std::string_view text, std::span<const Unit> units) {
  const std::string terminated(text);
  char* end = nullptr;
  const double number = std::strtod(terminated.c_str(), &end);
  if (end == terminated.c_str()) return std::nullopt;
  std::string_view name = end;
  while (name.starts_with(' ')) name.remove_prefix(1);
  while (name.ends_with(' ')) name.remove_suffix(1);
  const auto unit = std::ranges::find(units, name, &Unit::name);
  return unit == units.end() ? std::nullopt : std::optional(number * unit->size);
}

Error invalid_value(std::string_view name, std::string_view value, std::string hint) {
  return Error("22023", fmt::format(R"(invalid value for parameter "{}": "{}")", name, value))
      .hint(std::move(hint));
}

RouterSettings::CrossShard read_cross_shard(std::string_view value) {
  const std::string word = lowercase(value);
  if (word == "allow") return RouterSettings::CrossShard::allow;
  if (word == "warn") return RouterSettings::CrossShard::warn;
  if (word == "error") return RouterSettings::CrossShard::error;
  throw invalid_value(kCrossShard, value, "Available values: allow, warn, error.");
}

std::size_t read_gather_limit(std::string_view value) {
  const auto bytes = read_quantity(value, kBytes);
  if (bytes && *bytes >= kLeastGatherLimit && *bytes <= kMostGatherLimit) {
    return static_cast<std::size_t>(*bytes);
  }
  throw invalid_value(
      kGatherLimit, value,
      "Give a size from 1kB to 1000MB. The units are B, kB (the default), MB and GB.");
}

bool read_share_writes(std::string_view value) {
  const std::string word = lowercase(value);
  if (word == "on" || word == "true") return true;
  if (word == "off" || word == "false") return false;
  throw invalid_value(kShareWrites, value, "Available values: on, off.");
}

bool names_replicas(std::string_view value) {
  const std::string word = lowercase(value);
  if (word == "primary" || word == "replica") return word == "replica";
  throw invalid_value(kReadFrom, value, "Available values: primary, replica.");
}

std::chrono::milliseconds read_timeout(std::string_view value) {
  return std::chrono::milliseconds(
      static_cast<std::int64_t>(read_quantity(value, kMilliseconds).value_or(0)));
}

}  // namespace

bool is_own_setting(std::string_view name) {
  return std::ranges::count(kOwnSettings, name, &OwnSetting::name) != 0;
}

void RouterSettings::set(std::string_view name, std::string_view value) {
  if (name == kCrossShard) {
    cross_shard = read_cross_shard(value);
  } else if (name == kGatherLimit) {
    gather_limit = read_gather_limit(value);
  } else if (name == kStatementTimeout) {
    statement_timeout = read_timeout(value);
  } else if (name == kLockTimeout) {
    lock_timeout = read_timeout(value);
  } else if (name == kShareWrites) {
    shares_writes = read_share_writes(value);
  } else if (name == kReadFrom) {
    reads_replicas = names_replicas(value);
  }
}

}  // namespace shoal::backend
