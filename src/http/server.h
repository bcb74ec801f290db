#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <variant>

#include "http/message.h"
#include "net/tls.h"

namespace shoal::http {

// An answer that must wait for the database, and so gets a thread of its own.
struct Errand {
  std::string payer;  // Only a few of one payer's run at once.
  std::function<Response(const std::stop_token&)> run;
};
using Reply = std::variant<Response, Errand>;

// HTTP/1.1 on an event loop of its own, so that a slow peer costs no thread. It serves from
// construction to destruction.
class Server {
 public:
  struct Site {
    // Neither may wait. What `reply` or its errand throws is answered. The request outlasts both.
    std::function<Reply(const Request&)> reply;
    std::function<std::optional<net::TlsContext>()> tls;
  };

  Server(net::Socket listener, Site site);
  ~Server();

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace shoal::http
