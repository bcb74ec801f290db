#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>

#include "types/key.h"

namespace shoal::types {

// A value that has no type is read as the key's own.
Oid type_as_key(const Value& value, const KeyType& key);

// Reads the bytes of a text or a uuid as a server holds them.
class KeyBytes {
 public:
  // The result borrows from `value`, which has a type and is not NULL, or from this reader.
  std::optional<std::string_view> read(const Value& value, const KeyType& key, KeyUse use,
                                       const Encodings& encodings);

 private:
  std::optional<std::string_view> parse_uuid(std::string_view text);

  std::string converted_;
  std::array<char, 16> uuid_{};
};

}  // namespace shoal::types
