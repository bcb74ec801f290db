#include "auth/saslprep.h"

#include <cstdlib>
#include <memory>
#include <new>

extern "C" {
#include <common/saslprep.h>
}

namespace shoal::auth {

std::string prepare_password(std::string_view password) {
  std::string original(password);
  char* prepared = nullptr;
  const pg_saslprep_rc result = pg_saslprep(original.c_str(), &prepared);
  const std::unique_ptr<char, decltype(&std::free)> owner(prepared, &std::free);
  if (result == SASLPREP_OOM) throw std::bad_alloc();
  return result == SASLPREP_SUCCESS ? prepared : original;
}

}  // namespace shoal::auth
