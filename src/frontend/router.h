#pragma once

#include <cstdint>
#include <memory>

#include "catalog/control.h"
#include "frontend/config.h"

namespace shoal::frontend {

// Serves clients on threads of its own, from construction to destruction. The process must ignore
// SIGPIPE.
class Router {
 public:
  // Throws Error if it cannot listen or cannot load the certificate.
  Router(const Config& config, catalog::Control& control);
  ~Router();

  std::uint16_t port() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shoal::frontend
