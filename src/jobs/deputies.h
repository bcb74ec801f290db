#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "metastore/connection.h"
#include "metastore/front_door.h"
#include "metastore/metastore.h"

namespace shoal::jobs {

using metastore::FrontDoor;

// Logs in to this router on roles' behalf; see metastore/sql/deputies.sql. The passwords are kept
// nowhere else. Any thread may call.
class Deputies {
 public:
  struct Principal {
    std::string role;
    std::string oid;  // Empty for the administrator, if it can have no deputy.
  };

  Deputies(const metastore::Membership& membership, FrontDoor door, std::stop_token stop)
      : membership_(membership), door_(std::move(door)), stop_(std::move(stop)) {}

  // A session, which may have yet to connect. One `take_back` must follow, even if this throws.
  metastore::Connection lend(const Principal& principal);
  // With `is_doubted`, the deputy is made again before its next use.
  void take_back(const Principal& principal, std::optional<metastore::Connection> clean_session,
                 bool is_doubted);
  // Drops those that have long been idle, and those of earlier routers.
  void dismiss_idle();

 private:
  struct Deputy {
    std::string name;
    std::string password;
    std::string verifier;
    bool is_appointed = false;
    int lent = 0;
    metastore::Clock::time_point used_at;
    std::vector<metastore::Connection> idle;
  };

  void appoint(Deputy& deputy, const std::string& role);
  metastore::Address address_for(const Deputy& deputy) const;
  metastore::Connection connect(const catalog::Shard& shard) const;
  bool on_other_shards(const std::function<void(metastore::Connection&)>& work) const;

  const metastore::Membership& membership_;
  FrontDoor door_;
  std::stop_token stop_;
  std::mutex mutex_;
  std::map<std::string, Deputy> deputies_;  // By the principal's OID.
  metastore::Clock::time_point next_dismissal_;
};

}  // namespace shoal::jobs
