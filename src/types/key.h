#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/values.h"
#include "types/encoding.h"

namespace shoal::types {

enum class KeyFamily { integer, text, uuid };

struct KeyType {
  KeyFamily family = KeyFamily::integer;
  Oid base_type = 0;    // int2, int4, int8, text, varchar or uuid: domains are looked through.
  int max_length = -1;  // varchar(n) trims trailing spaces past n characters as it stores.
};

// Storing rounds and trims a value. Comparing does not.
enum class KeyUse { compare, store };

// PostgreSQL's extended hash, seed 0, of the key that `value` stands for. A value of type 0 is read
// as the key's own type; other types (int2 to numeric, varchar, ...) convert as PostgreSQL converts
// them. NULL hashes to 0. Returns nothing where the router cannot be sure, bad input included, so
// that a server decides.
std::optional<std::uint64_t> hash_key(const Value& value, const KeyType& key, KeyUse use,
                                      const Encodings& encodings);

// The hashes of an array's elements, as `key = ANY(array)` compares them. NULLs are left out,
// but an unquoted NULL among texts counts as that word, which it is when array_nulls is off.
std::optional<std::vector<std::uint64_t>> hash_key_array(const Value& array, const KeyType& key,
                                                         const Encodings& encodings);

}  // namespace shoal::types
