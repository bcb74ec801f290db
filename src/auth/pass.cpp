#include "auth/pass.h"

#include "auth/crypto.h"
#include "auth/scram.h"

namespace shoal::auth {
namespace {

const std::string& own_pass() {
  static const std::string pass = random_nonce();
  return pass;
}

}  // namespace

std::string own_pass_option() {
  return "-c " + std::string(kPassSetting) + '=' + own_pass();
}

bool is_own_pass(std::string_view pass) {
  return secrets_equal(pass, own_pass());
}

}  // namespace shoal::auth
