#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "cli/local_folder.h"
#include "cli/posix.h"

namespace shoal::cli {

// One PostgreSQL server of a local cluster. Starting is split into steps, so that the caller can
// take each on all servers before the next, and they work in parallel.
class LocalServer {
 public:
  // Waits for what is left of an earlier run to end, and starts initdb if there is no data yet.
  LocalServer(const LocalFolder& folder, std::string name);
  void start();
  void wait_until_ready();

  // Logs, once, that the server has ended.
  void check();
  // The destructor waits for the end.
  void begin_stop();

  const std::string& name() const { return name_; }
  std::string url() const;

 private:
  void lock_data(const std::string& path);
  void initialize();
  void spawn(std::vector<std::string> command, const Descriptor& input);
  Error failure(std::string_view action) const;

  const LocalFolder& folder_;
  std::string name_;
  std::string path_;
  bool is_new_;
  Descriptor data_;
  Descriptor port_holder_;
  std::uint16_t port_ = 0;
  std::optional<Process> process_;
};

}  // namespace shoal::cli
