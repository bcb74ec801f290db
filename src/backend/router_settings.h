#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <string_view>

// The settings that the router itself obeys. Shards store Shoal's own as custom settings, which
// they do not check.
namespace shoal::backend {

constexpr std::string_view kCrossShard = "shoal.cross_shard";
constexpr std::string_view kGatherLimit = "shoal.gather_limit";
constexpr std::string_view kReadFrom = "shoal.read_from";
constexpr std::string_view kShareWrites = "shoal.share_writes";
constexpr std::string_view kLockTimeout = "lock_timeout";
constexpr std::string_view kStatementTimeout = "statement_timeout";

struct OwnSetting {
  std::string_view name;
  std::string_view default_value;
};
constexpr std::array<OwnSetting, 4> kOwnSettings{{{kCrossShard, "allow"},
                                                  {kGatherLimit, "1000MB"},
                                                  {kReadFrom, "primary"},
                                                  {kShareWrites, "on"}}};

bool is_own_setting(std::string_view name);

struct RouterSettings {
  enum class CrossShard { allow, warn, error };

  // Ignores other names. Throws 22023 for a bad value.
  void set(std::string_view name, std::string_view value);

  CrossShard cross_shard = CrossShard::allow;
  std::size_t gather_limit = 0;                   // In bytes.
  std::chrono::milliseconds statement_timeout{};  // Zero for none.
  std::chrono::milliseconds lock_timeout{};       // Likewise.
  bool shares_writes = true;
  bool reads_replicas = false;
};

}  // namespace shoal::backend
