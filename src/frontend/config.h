#pragma once

#include <chrono>
#include <cstddef>
#include <string>

namespace shoal::frontend {

struct Config {
  std::string listen_host = "127.0.0.1";
  std::string listen_port = "6432";
  std::size_t threads = 0;  // 0: one a core.

  // Both empty: no TLS for clients.
  std::string tls_certificate;
  std::string tls_key;
  bool tls_required = false;

  // Connections kept busy for each role and shard before clients queue, over all threads.
  std::size_t pool_size = 32;
  std::chrono::seconds pool_timeout{30};  // The longest wait for a connection.
  std::chrono::seconds idle_timeout{60};  // Closes pooled connections.
  std::chrono::seconds login_timeout{30};
};

}  // namespace shoal::frontend
