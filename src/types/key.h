#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/values.h"
#include "types/encoding.h"

namespace shoal::types {

// Only range keyspaces have the last three.
enum class KeyFamily { integer, text, uuid, date, timestamp, timestamptz };

// Nothing for a type that no key can have.
std::optional<KeyFamily> family_of(Oid type);

constexpr bool is_moment(std::optional<KeyFamily> family) {
  return family >= KeyFamily::date;
}

struct KeyType {
  KeyFamily family = KeyFamily::integer;
  Oid base_type = 0;             // Domains are looked through.
  int max_length = -1;           // varchar(n) trims trailing spaces past n characters as it stores.
  int precision = -1;            // timestamp(n) rounds to n digits as it stores.
  bool sorts_as_locator = true;  // False for text whose collation does not go by bytes.
  bool is_nullable = true;
};

// For a column of a base type that a key can have, with its type modifier.
KeyType key_type_of(Oid type, int modifier = -1);

// Storing rounds and trims a value. Comparing does not.
enum class KeyUse { compare, store };

// PostgreSQL's extended hash, seed 0, of the key that `value` stands for. A value of type 0 is read
// as the key's own type; other types (int2 to numeric, varchar, ...) convert as PostgreSQL converts
// them. NULL hashes to 0. Returns nothing where the router cannot be sure, bad input included, so
// that a server decides.
std::optional<std::uint64_t> hash_key(const Value& value, const KeyType& key, KeyUse use,
                                      const Encodings& encodings);

// Visits an array's elements, as `key = ANY(array)` compares them. NULLs are left out, but an
// unquoted NULL among texts counts as that word, which it is when array_nulls is off. Returns false
// where a server must decide, or when `visit` has.
using ElementVisitor = std::function<bool(const Value&, const Encodings&)>;
bool visit_key_array(const Value& array, const KeyType& key, const Encodings& encodings,
                     const ElementVisitor& visit);

// Their hashes.
std::optional<std::vector<std::uint64_t>> hash_key_array(const Value& array, const KeyType& key,
                                                         const Encodings& encodings);

}  // namespace shoal::types
