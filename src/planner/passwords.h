#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "planner/planner.h"

// A server may log whatever it is sent, so the router keeps passwords to itself.
namespace shoal::planner {

// Whether the text, which need not parse, seems to set a role's password or give a server's URL.
bool may_hold_passwords(std::string_view text);
// Whether it does, and is CREATE ROLE, ALTER ROLE or DO, which have nothing to describe.
bool defines_password(std::string_view text);
// Whether it calls a function of Shoal's that takes a URL.
bool gives_url(std::string_view text, const Context& context);

// Such a call with the passwords taken out of its URLs; nothing if it has none.
std::optional<std::string> without_url_passwords(std::string_view text, const Context& context);
// Likewise for one of its values. Throws 22023 if the password cannot be told from the rest.
std::optional<std::string> without_url_password(std::string_view value);

}  // namespace shoal::planner
