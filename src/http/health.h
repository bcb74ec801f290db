#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "catalog/control.h"

namespace shoal::http {

struct ShardHealth {
  struct Replica {
    std::string address;
    std::string_view state;
    bool follows = false;
    std::optional<std::uint64_t> lag_bytes;
  };

  ShardId id = 0;
  std::string name;
  bool is_up = false;
  std::uint64_t failovers = 0;
  std::vector<Replica> replicas;
};

// As this router has last heard, with the home shard first. It asks no server.
std::vector<ShardHealth> health_of(const catalog::Control& control);

}  // namespace shoal::http
