#include "net/network.h"

#include <arpa/inet.h>

#include <algorithm>
#include <charconv>
#include <cstring>

namespace shoal::net {
namespace {

using IpBytes = std::array<unsigned char, 16>;

constexpr std::size_t kMappedBits = 96;
constexpr IpBytes kMapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};

IpBytes first_bits(IpBytes bytes, std::size_t bits) {
  for (unsigned char& byte : bytes) {
    const std::size_t kept = std::min<std::size_t>(bits, 8);
    byte &= static_cast<unsigned char>(0xff00 >> kept);
    bits -= kept;
  }
  return bytes;
}

bool is_mapped(const IpBytes& bytes) {
  return first_bits(bytes, kMappedBits) == kMapped;
}

std::optional<IpBytes> ip_of(const Address& address) {
  IpBytes bytes = kMapped;
  if (address.storage.ss_family == AF_INET) {
    std::memcpy(&bytes[kMappedBits / 8],
                &reinterpret_cast<const sockaddr_in&>(address.storage).sin_addr, 4);
  } else if (address.storage.ss_family == AF_INET6) {
    std::memcpy(bytes.data(), &reinterpret_cast<const sockaddr_in6&>(address.storage).sin6_addr,
                16);
  } else {
    return std::nullopt;
  }
  return bytes;
}

}  // namespace

std::optional<Network> Network::parse(std::string_view text) {
  const std::size_t slash = text.find('/');
  const std::string host(text.substr(0, slash));
  Network network;
  network.first_ = kMapped;
  const bool is_v4 = inet_pton(AF_INET, host.c_str(), &network.first_[kMappedBits / 8]) == 1;
  if (!is_v4 && inet_pton(AF_INET6, host.c_str(), network.first_.data()) != 1) return std::nullopt;
  network.bits_ = 128;
  if (slash == std::string_view::npos) return network;
  std::uint8_t bits = 0;
  const auto [end, failure] = std::from_chars(text.begin() + slash + 1, text.end(), bits);
  network.bits_ = bits + (is_v4 ? kMappedBits : 0);
  if (failure != std::errc() || end != text.end() || network.bits_ > 128 ||
      first_bits(network.first_, network.bits_) != network.first_) {
    return std::nullopt;
  }
  return network;
}

bool Network::contains(const Address& address) const {
  const auto ip = ip_of(address);
  return ip && is_mapped(*ip) == is_mapped(first_) && first_bits(*ip, bits_) == first_;
}

bool is_loopback(const Address& address) {
  return address.is_local_file() || Network::parse("127.0.0.0/8").value().contains(address) ||
         Network::parse("::1").value().contains(address);
}

Address peer_of(const Socket& socket) {
  Address address{.size = sizeof address.storage};
  getpeername(socket.descriptor(), reinterpret_cast<sockaddr*>(&address.storage), &address.size);
  return address;
}

std::string host_text(const Address& address) {
  const auto ip = ip_of(address);
  if (!ip) return "[local]";
  std::array<char, INET6_ADDRSTRLEN> text{};
  const bool is_v4 = is_mapped(*ip);
  return inet_ntop(is_v4 ? AF_INET : AF_INET6, &(*ip)[is_v4 ? kMappedBits / 8 : 0], text.data(),
                   text.size());
}

}  // namespace shoal::net
