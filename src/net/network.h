#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "net/socket.h"

namespace shoal::net {

// A range of IP addresses. An IPv4 address and its mapped IPv6 form are the same address.
class Network {
 public:
  // An address, with or without "/bits". Nothing if it is not one, or has bits set past those.
  static std::optional<Network> parse(std::string_view text);

  // An IPv6 range never holds an IPv4 address.
  bool contains(const Address& address) const;
  bool operator==(const Network&) const = default;

 private:
  std::array<unsigned char, 16> first_{};
  std::size_t bits_ = 0;
};

// A socket file counts.
bool is_loopback(const Address& address);
// Of no family, if the peer has gone.
Address peer_of(const Socket& socket);
std::string host_text(const Address& address);

}  // namespace shoal::net
