#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "catalog/control.h"
#include "frontend/cancels.h"
#include "frontend/config.h"
#include "net/tls.h"

namespace shoal::frontend {

// Serves clients on threads of its own, from construction to destruction. The process must ignore
// SIGPIPE.
class Router {
 public:
  // Throws Error if it cannot listen or cannot load the certificate.
  Router(const Config& config, catalog::Control& control);
  ~Router();

  // Any thread may call these seven.
  std::uint16_t port() const;
  std::shared_ptr<const Config> config() const;
  std::optional<net::TlsContext> tls() const;
  // It takes no new clients, and will stop. One atomic load.
  bool draining() const;
  bool has_clients() const;
  void cancel(std::shared_ptr<Cancel> request);
  StrayCancels& stray_cancels();

  // Stops listening. Each session ends with its transaction.
  void drain();

  // Keeps its address and its threads. Changes nothing if it throws.
  void reconfigure(const Config& config);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shoal::frontend
