#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>

#include "catalog/control.h"
#include "frontend/config.h"

// What a server's pg_hba.conf and connection limits do, which pooled connections would pass by.
namespace shoal::frontend {

// Throws 28000 unless such a client may try to log in. Any thread may call.
void check_origin(const Config& config, const std::string& role, const net::Address& from,
                  bool is_tls);

// Counts this router's sessions. Threads share it.
class Attendance {
 public:
  // Counts one until the result is destroyed, or throws 53300.
  std::shared_ptr<void> enter(const std::string& role, const std::string& database,
                              const catalog::Login& login);

 private:
  std::mutex mutex_;
  std::map<Oid, int> by_role_;
  int total_ = 0;
};

}  // namespace shoal::frontend
