#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace shoal::wire {

struct Startup {
  std::string user;
  std::string database;
  std::map<std::string, std::string> settings;  // Names in lower case; `options` is folded in.
  std::vector<std::string> protocol_options;    // The _pq_.* names, none of which Shoal knows.
};

// `parameters` is what follows the version in a StartupMessage.
Startup read_startup(std::string_view parameters);

}  // namespace shoal::wire
