#pragma once

#include <string>

namespace shoal {

// What a TLS client is told, with libpq's meanings. Any may be empty.
struct TlsOptions {
  std::string root;  // A path, or "system".
  std::string revoked;
  std::string revoked_folder;
  std::string certificate;
  std::string key;
  std::string key_password;
  std::string least_version;  // As in "TLSv1.3".
  std::string most_version;
  bool sends_name = true;

  bool operator==(const TlsOptions&) const = default;
};

}  // namespace shoal
