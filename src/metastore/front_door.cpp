#include "metastore/front_door.h"

#include "auth/pass.h"

namespace shoal::metastore {

// Sets all that libpq's environment may hold for the shards' sake.
Address FrontDoor::address_for(const std::string& database, const std::string& role,
                               const std::string& password) const {
  return {.options = {{"host", host},
                      {"hostaddr", ""},
                      {"port", std::to_string(port)},
                      {"dbname", database},
                      {"user", role},
                      {"password", password},
                      {"options", auth::own_pass_option()},
                      {"sslmode", "prefer"},
                      {"sslrootcert", "/dev/null/none"},
                      {"gssencmode", "disable"},
                      {"channel_binding", "prefer"},
                      {"target_session_attrs", "any"}}};
}

}  // namespace shoal::metastore
