#include "net/socket.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstring>
#include <memory>

#include "base/error.h"

namespace shoal::net {
namespace {

void set_option(const Socket& socket, int level, int name, int value) {
  setsockopt(socket.descriptor(), level, name, &value, sizeof value);
}

// Keep-alives find a peer that vanished while it held a transaction open.
void tune(const Socket& socket) {
  set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
  set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
  set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 60);
  set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 10);
}

const sockaddr* raw(const Address& address) {
  return reinterpret_cast<const sockaddr*>(&address.storage);
}

Address socket_file(const std::string& path) {
  Address address{.size = sizeof(sockaddr_un)};
  auto& file = reinterpret_cast<sockaddr_un&>(address.storage);
  if (path.size() >= sizeof file.sun_path) throw Error("08001", "socket path is too long: " + path);
  file.sun_family = AF_UNIX;
  path.copy(file.sun_path, path.size());
  return address;
}

}  // namespace

std::vector<Address> resolve(const std::string& host, const std::string& port) {
  if (host.starts_with('/')) return {socket_file(host + "/.s.PGSQL." + port)};
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int status = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); status != 0) {
    throw Error("08001", fmt::format("could not resolve \"{}\": {}", host, gai_strerror(status)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> list(found, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back({.size = entry->ai_addrlen});
    std::memcpy(&addresses.back().storage, entry->ai_addr, entry->ai_addrlen);
  }
  return addresses;
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

Socket Socket::connect(const Address& address) {
  Socket socket(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!socket ||
      (::connect(socket.descriptor_, raw(address), address.size) != 0 && errno != EINPROGRESS)) {
    throw Error("08001", std::strerror(errno));
  }
  tune(socket);
  return socket;
}

Socket Socket::listen(const std::string& host, const std::string& port) {
  const Address address = resolve(host, port).front();
  Socket socket(::socket(address.storage.ss_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  set_option(socket, SOL_SOCKET, SO_REUSEADDR, 1);
  if (!socket || bind(socket.descriptor_, raw(address), address.size) != 0 ||
      ::listen(socket.descriptor_, SOMAXCONN) != 0) {
    throw Error("58000",
                fmt::format("could not listen on {}:{}: {}", host, port, std::strerror(errno)))
        .hint("Choose another address or port, or stop the program that uses this one.");
  }
  return socket;
}

std::uint16_t Socket::port() const {
  sockaddr_in6 address{};  // Both families keep the port in the same place.
  socklen_t size = sizeof address;
  getsockname(descriptor_, reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

Socket Socket::accept() const {
  Socket socket(accept4(descriptor_, nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (socket) tune(socket);
  return socket;
}

void Socket::shut_down() const {
  shutdown(descriptor_, SHUT_RDWR);
}

void Socket::end_input() const {
  shutdown(descriptor_, SHUT_RD);
}

bool Socket::is_sending() const {
  int unacknowledged = 0;
  return ioctl(descriptor_, TIOCOUTQ, &unacknowledged) == 0 && unacknowledged > 0;
}

Socket Socket::duplicate() const {
  return Socket(fcntl(descriptor_, F_DUPFD_CLOEXEC, 0));
}

}  // namespace shoal::net
