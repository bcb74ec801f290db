#pragma once

#include <sys/socket.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace shoal::net {

struct Address {
  sockaddr_storage storage{};
  socklen_t size = 0;

  bool is_local_file() const { return storage.ss_family == AF_UNIX; }
};

// Blocks. A host that starts with a slash is the directory of a PostgreSQL socket file.
std::vector<Address> resolve(const std::string& host, const std::string& port);

// Owns a descriptor.
class Socket {
 public:
  explicit Socket(int descriptor = -1) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Socket();

  // Begins to connect, without blocking.
  static Socket connect(const Address& address);
  static Socket listen(const std::string& host, const std::string& port);

  int descriptor() const { return descriptor_; }
  explicit operator bool() const { return descriptor_ >= 0; }
  std::uint16_t port() const;
  // Blocks. Returns no socket on a failure, and after `shut_down`.
  Socket accept() const;
  void shut_down() const;
  void end_input() const;
  // The peer has yet to acknowledge some bytes.
  bool is_sending() const;
  Socket duplicate() const;

 private:
  int descriptor_;
};

}  // namespace shoal::net
