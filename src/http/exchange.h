#pragma once

#include <optional>

#include "http/message.h"
#include "net/stream.h"

namespace shoal::http {

// One connection's requests and responses, each within limits of size and time.
class Exchange {
 public:
  Exchange(net::Stream& stream, net::Signal& signal) : stream_(stream), signal_(signal) {}

  // Nothing once the connection has ended or has been idle for long. Throws Refusal.
  Task<std::optional<Request>> read();
  // Says whether another request may follow.
  Task<bool> write(Response response);

 private:
  Task<> discard_input();

  net::Stream& stream_;
  net::Signal& signal_;
  bool was_read_whole_ = false, keeps_alive_ = false, wants_body_ = true;
};

// For a handshake, for a request to arrive, and for a response to leave.
constexpr std::chrono::seconds kTimeLimit{10};

}  // namespace shoal::http
