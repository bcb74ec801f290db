#pragma once

#include <string>
#include <string_view>

// Tells the sessions that this process opens to its own router from clients'. They still log in.
namespace shoal::auth {

constexpr std::string_view kPassSetting = "shoal.pass";

// For libpq's `options`.
std::string own_pass_option();
bool is_own_pass(std::string_view pass);

}  // namespace shoal::auth
