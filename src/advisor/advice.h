#pragma once

#include <chrono>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "advisor/sizing.h"

// The entry point of `shoal advise`.
namespace shoal::advisor {

using Report = nlohmann::ordered_json;

constexpr std::size_t kMostShards = 1024;

struct Question {
  std::optional<std::string> url;  // Absent to work from figures alone.
  std::optional<std::string> table;
  std::optional<std::size_t> shards;
  std::optional<std::string> log;
  Load load;  // Overrides what is measured.
  Capacity capacity;
  double slow_share = 0.01;
  std::chrono::seconds watch{0};
  std::chrono::seconds timeout{30};
};

// docs/choosing-a-key.md describes the report.
Report advise(const Question& question);

}  // namespace shoal::advisor
