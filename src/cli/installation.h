#pragma once

#include <optional>
#include <string>

namespace shoal::cli {

// A folder that holds PostgreSQL's initdb and postgres.
struct Installation {
  std::string folder;
  int major = 0;
};

// Looks in `folder` if given, else where Debian puts servers and on PATH. Without `major`, takes
// the first that Shoal supports, newest first. Throws Error if there is none.
Installation find_installation(const std::optional<std::string>& folder, std::optional<int> major);

}  // namespace shoal::cli
