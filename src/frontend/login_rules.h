#pragma once

#include <optional>
#include <string>
#include <vector>

#include "net/network.h"

namespace shoal::frontend {

// What is absent matches any login.
struct LoginRule {
  bool allows = false;
  std::optional<net::Network> network;
  std::vector<std::string> roles;
  std::optional<bool> is_tls;

  bool operator==(const LoginRule&) const = default;
};
using LoginRules = std::vector<LoginRule>;

// One rule a line, and at least one: allow|deny NETWORK|all [role NAME]... [tls|plain].
LoginRules parse_login_rules(const std::string& text);

// The first rule that matches decides. If there are rules, one must.
bool allows(const LoginRules& rules, const std::string& role, const net::Address& from,
            bool is_tls);

}  // namespace shoal::frontend
