#pragma once

#include <string>
#include <vector>

// Looks for what is wrong with a cluster, or with a database that is to become one. It reads the
// servers directly and changes nothing.
namespace shoal::doctor {

struct Finding {
  bool is_error = true;  // Otherwise a warning: nothing is wrong yet.
  std::string shard;     // Empty before `shoal init`.
  std::string server;    // Its host and port.
  std::string check;
  std::string problem;
  std::string remedy;
};

struct Report {
  bool is_cluster = false;
  std::size_t servers = 0;
  std::vector<Finding> findings;
};

// `url` is the home shard's. Throws Error if that cannot be reached.
Report examine(const std::string& url, bool reads_rows);

}  // namespace shoal::doctor
