#pragma once

#include <map>
#include <optional>
#include <string>

#include "cli/table.h"
#include "metastore/connection.h"

namespace shoal::cli {

struct ConsoleOptions {
  std::string url;  // A router's. What it leaves out comes from libpq's environment.
  bool json = false;
  bool no_wait = false;
};

// What one of Shoal's SQL functions is given.
struct Call {
  Row arguments;
  std::map<std::string, std::string> options;  // By their parameters' names.
};

// An administrator's session with a router. It prints text, or one JSON value.
class Console {
 public:
  explicit Console(ConsoleOptions options);

  // Says whether every shard answers.
  bool show_status();
  void show_shards();
  // Shows the rows of a query, or says that there are none.
  void show_rows(const std::string& query, const Row& parameters, std::string_view when_empty);
  void show_text(const std::string& text) const;
  void show_done() const;
  void show_jobs(bool all);
  void show_job(const std::string& id);

  // Calls one of Shoal's functions. Returns its result, such as a job's id; empty for NULL.
  std::string call(const std::string& function, const Call& given) const;
  // Waits for the job behind a progress bar, and shows it. Throws if it fails.
  void follow(const std::string& id);

 private:
  metastore::Connection connect(bool keeps_roles_settings = false) const;
  Json select(const std::string& query, const Row& parameters = {});
  Json shards();
  Json jobs(bool all);
  Json job(const std::string& id);
  void print(const Json& value, const std::string& text) const;

  const ConsoleOptions options_;
  metastore::Connection router_;
};

}  // namespace shoal::cli
