#include "cli/secret_arguments.h"

#include <algorithm>
#include <cstring>

#include "auth/url.h"

namespace shoal::cli {

SecretArguments::SecretArguments(int argc, char** argv) {
  for (int n = 1; n < argc; ++n) {
    const std::string& argument = arguments_.emplace_back(argv[n]);
    if (auth::may_hold_password(argument)) std::memset(argv[n], 'x', argument.size());
  }
}

std::string SecretArguments::without_passwords(const std::string& complaint) const {
  if (!auth::may_hold_password(complaint) ||
      std::ranges::none_of(arguments_, auth::may_hold_password))
    return complaint;
  return "An argument is out of place. It is not shown, as it may hold a password";
}

}  // namespace shoal::cli
