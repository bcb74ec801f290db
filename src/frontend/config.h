#pragma once

#include <chrono>
#include <cstddef>
#include <string>

#include "backend/limits.h"
#include "frontend/login_rules.h"

namespace shoal::frontend {

struct ListenAddress {
  std::string host;
  std::string port;
  bool is_loopback = true;

  bool operator==(const ListenAddress&) const = default;
};

// cli/config_keys.cpp has a line for each field. What lower layers read goes in backend::Limits.
struct Config : backend::Limits {
  ListenAddress listen{"127.0.0.1", "6432"};

  // Both empty: no TLS for clients.
  std::string tls_certificate;
  std::string tls_key;
  std::optional<bool> tls_required;
  LoginRules login_rules;

  std::size_t max_clients = 10'000;
  std::size_t max_logins = 1000;  // Under way at once.
  std::chrono::seconds login_timeout{30};
  std::chrono::seconds drain_timeout{25};

  std::optional<ListenAddress> http;
  std::vector<std::string> http_hosts;  // In lower case.
  std::chrono::seconds http_session_timeout = std::chrono::hours(8);
  bool logs_json = false;

  bool http_requires_tls() const { return http && tls_required.value_or(!http->is_loopback); }
  bool requires_tls() const { return tls_required.value_or(!listen.is_loopback); }
};

}  // namespace shoal::frontend
