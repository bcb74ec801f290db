#pragma once

#include <memory>
#include <string>

#include "frontend/router.h"
#include "metastore/metastore.h"

namespace shoal::http {

// A router's HTTP port: the dashboard, metrics and health checks. It serves on threads of its own,
// from construction to destruction.
class Port {
 public:
  // The router's config must have `http`. Throws Error if it cannot listen.
  Port(const frontend::Router& router, metastore::Membership& membership);
  ~Port();

  std::string url() const;
  // Call now and then.
  void tidy_up();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shoal::http
