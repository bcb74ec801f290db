#include "types/key.h"

#include <limits>

#include "base/oids.h"
#include "types/key_bytes.h"
#include "types/number.h"

extern "C" {
#include <postgres_fe.h>
// postgres_fe.h must come first.
#include <common/hashfn.h>
}

namespace shoal::types {
namespace {

using Hash = std::optional<std::uint64_t>;

Hash hash_of_bytes(std::string_view bytes) {
  if (bytes.size() > std::numeric_limits<int>::max()) return std::nullopt;
  return hash_bytes_extended(reinterpret_cast<const unsigned char*>(bytes.data()),
                             static_cast<int>(bytes.size()), 0);
}

Hash hash_integer(std::string_view bytes, bool binary, Oid type, const KeyType& key, KeyUse use) {
  const bool stored = use == KeyUse::store;
  const auto number = read_integer(bytes, binary, type, stored);
  if (!number || (stored && !fits(*number, key.base_type))) return std::nullopt;
  // The halves are folded so that a number hashes alike in every width.
  const auto high = static_cast<std::uint32_t>(*number >> 32);
  return hash_bytes_uint32_extended(
      static_cast<std::uint32_t>(*number) ^ (*number < 0 ? ~high : high), 0);
}

}  // namespace

std::optional<KeyFamily> family_of(Oid type) {
  switch (type) {
    case oid::kInt2:
    case oid::kInt4:
    case oid::kInt8:
      return KeyFamily::integer;
    case oid::kText:
    case oid::kVarchar:
      return KeyFamily::text;
    case oid::kUuid:
      return KeyFamily::uuid;
    case oid::kDate:
      return KeyFamily::date;
    case oid::kTimestamp:
      return KeyFamily::timestamp;
    case oid::kTimestamptz:
      return KeyFamily::timestamptz;
    default:
      return std::nullopt;
  }
}

KeyType key_type_of(Oid type, int modifier) {
  constexpr int kLengthWord = 4;  // A varchar's modifier counts it.
  KeyType key{family_of(type).value_or(KeyFamily::integer), type};
  if (type == oid::kVarchar && modifier >= 0) key.max_length = modifier - kLengthWord;
  if (is_moment(key.family)) key.precision = modifier;
  return key;
}

Hash hash_key(const Value& value, const KeyType& key, KeyUse use, const Encodings& encodings) {
  if (!value.bytes) return 0;
  const Oid type = type_as_key(value, key);
  if (key.family == KeyFamily::integer)
    return hash_integer(*value.bytes, value.binary, type, key, use);
  if (is_moment(key.family)) return std::nullopt;
  KeyBytes reader;
  const auto bytes = reader.read({value.bytes, value.binary, type}, key, use, encodings);
  return bytes ? hash_of_bytes(*bytes) : std::nullopt;
}

}  // namespace shoal::types
