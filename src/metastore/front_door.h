#pragma once

#include <cstdint>
#include <string>

#include "metastore/address.h"

namespace shoal::metastore {

// Where this process's router takes its clients.
struct FrontDoor {
  // For a session of the process's own, which the router's rules for origins and TLS let pass.
  Address address_for(const std::string& database, const std::string& role,
                      const std::string& password) const;

  std::string host;
  std::uint16_t port = 0;
};

}  // namespace shoal::metastore
