#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "auth/scram.h"
#include "catalog/control.h"
#include "net/stream.h"

namespace shoal::backend {

// Where and how to reach one shard.
struct Target {
  explicit Target(catalog::Endpoint where, std::shared_ptr<catalog::Tenure> its_tenure = nullptr);

  catalog::Endpoint endpoint;
  std::optional<net::TlsContext> tls;
  std::shared_ptr<catalog::Tenure> tenure;  // Null for a shard that is only just joining.
};

// How to reach a link's server again.
struct WayBack {
  net::Address plain;
  std::shared_ptr<const Target> secure;  // Null unless the link has TLS.
};

// A logged-in stream that is ready for a query.
struct Link {
  std::unique_ptr<net::Stream> stream;
  std::shared_ptr<void> tenure;  // After the stream, so that it is destroyed first.
  WayBack address;
  std::string role;
  std::string cancel_key;
  std::map<std::string, std::string> parameters;  // As the server reported them at login.
};

Task<Link> dial(net::Signal& signal, const Target& target, const std::string& role,
                const auth::ScramKeys& keys);

// Asks the server to cancel what a link is running. Holds `until_done` until the server has acted.
Task<> send_cancel(net::Loop& loop, WayBack way_back, std::string cancel_key,
                   std::shared_ptr<void> until_done);

}  // namespace shoal::backend
