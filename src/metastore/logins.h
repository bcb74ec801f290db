#pragma once

#include <mutex>
#include <string>

#include "base/string_map.h"
#include "catalog/control.h"
#include "metastore/connection.h"

namespace shoal::metastore {

// Reads each login's verifier afresh. While home is unreachable, a role's last answer stands.
// Any thread may call.
class Logins {
 public:
  explicit Logins(const Address& home) : home_(home, kBriefTimeout) {}

  catalog::Login find(const std::string& role, bool is_home_down);
  // Brings those answers up to date: now and then, or at once if the catalog has changed.
  void renew(Connection& home, bool has_changed);

 private:
  struct Known {
    explicit Known(const Row& row);
    catalog::Login now() const;

    catalog::Login login;
    Clock::time_point expiry = Clock::time_point::max();
  };

  catalog::Login ask_home(const std::string& role);

  std::mutex mutex_;
  Connection home_;
  Clock::time_point next_attempt_;
  Clock::time_point next_renewal_;
  StringMap<Known> known_;  // Roles that exist, so that strangers cannot fill it.
};

}  // namespace shoal::metastore
