#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "cli/local_folder.h"
#include "cli/posix.h"

namespace shoal::cli {

// Waits for what is left of the server of an earlier run to end.
Descriptor lock_data(const std::string& path);
// Never leaves a part of the data under its name.
void delete_data(const std::string& path);

// One PostgreSQL server of a local cluster. Starting is split into steps, so that the caller can
// take each on all servers before the next, and they work in parallel.
class LocalServer {
 public:
  // Begins to make the data if there is none yet. With a `primary`, it is a replica.
  LocalServer(const LocalFolder& folder, std::string name, const LocalServer* primary = nullptr);
  void start();
  void wait_until_ready();
  // Stops a replica, and starts it with a new copy of the data.
  void start_afresh();

  // Logs, once, that the server has ended.
  void check();
  // The destructor waits for the end.
  void begin_stop();

  const std::string& name() const { return name_; }
  const std::string& path() const { return path_; }
  std::string url() const;
  bool is_running() { return process_ && process_->running(); }
  Error failure(std::string_view action) const;

 private:
  void initialize();
  void spawn(std::vector<std::string> command, const Descriptor& input);

  const LocalFolder& folder_;
  const LocalServer* primary_;
  std::string name_;
  std::string path_;
  bool is_new_;
  Descriptor data_;
  Descriptor port_holder_;
  std::uint16_t port_ = 0;
  std::optional<Process> process_;
};

}  // namespace shoal::cli
