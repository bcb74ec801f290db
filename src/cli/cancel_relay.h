#pragma once

#include "frontend/router.h"
#include "metastore/metastore.h"
#include "metastore/worker.h"

namespace shoal::cli {

// Carries cancel requests between routers, through the home shard; see metastore/sql/cancels.sql.
class CancelRelay {
 public:
  CancelRelay(const metastore::Membership& membership, frontend::Router& router);

 private:
  void send(const std::stop_token& stop);
  void receive(const std::stop_token& stop);
  metastore::Connection connect(const std::stop_token& stop) const;

  const metastore::Membership& membership_;
  frontend::Router& router_;
  metastore::Worker sender_, receiver_;
};

}  // namespace shoal::cli
