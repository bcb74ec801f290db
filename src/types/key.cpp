#include "types/key.h"

#include <array>
#include <charconv>
#include <limits>

#include "base/oids.h"
#include "types/number.h"

extern "C" {
#include <postgres_fe.h>
// postgres_fe.h must come first.
#include <common/hashfn.h>
}

namespace shoal::types {
namespace {

using Hash = std::optional<std::uint64_t>;

constexpr std::size_t kUuidBytes = 16;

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

// What varchar(`limit`) keeps of `text`, or nothing if it is too long.
std::optional<std::string_view> fit_length(std::string_view text, std::size_t limit,
                                           std::string_view encoding) {
  if (text.size() <= limit) return text;
  const std::size_t length = count_characters(text, encoding);
  if (length <= limit) return text;
  const std::size_t kept = text.size() - (length - limit);
  if (text.find_first_not_of(' ', kept) != std::string_view::npos) return std::nullopt;
  return text.substr(0, kept);
}

Hash hash_text(std::string_view bytes, Oid type, const KeyType& key, KeyUse use,
               const Encodings& encodings) {
  if (type != oid::kText && type != oid::kVarchar && type != oid::kName) return std::nullopt;
  std::string buffer;
  auto text = to_server_encoding(bytes, encodings, buffer);
  if (!text || (type == oid::kName && text->size() >= NAMEDATALEN)) return std::nullopt;
  if (use == KeyUse::store && key.max_length >= 0) {
    text = fit_length(*text, static_cast<std::size_t>(key.max_length), encodings.server);
  }
  return text ? hash_of_bytes(*text) : std::nullopt;
}

// Braces are optional, and so is a hyphen between any two groups of four digits.
Hash hash_uuid_text(std::string_view text) {
  if (text.starts_with('{') && text.ends_with('}')) text = text.substr(1, text.size() - 2);
  std::array<char, kUuidBytes> uuid{};
  for (std::size_t i = 0; i < uuid.size(); ++i) {
    if (i > 0 && i % 2 == 0 && text.starts_with('-')) text.remove_prefix(1);
    if (text.size() < 2) return std::nullopt;
    const char* pair = text.data();
    unsigned char byte = 0;
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return std::nullopt;
    uuid[i] = static_cast<char>(byte);
    text.remove_prefix(2);
  }
  return text.empty() ? hash_of_bytes({uuid.data(), uuid.size()}) : std::nullopt;
}

}  // namespace

Hash hash_key(const Value& value, const KeyType& key, KeyUse use, const Encodings& encodings) {
  if (!value.bytes) return 0;
  const std::string_view bytes = *value.bytes;
  const Oid type = value.type == 0 || value.type == oid::kUnknown ? key.base_type : value.type;
  switch (key.family) {
    case KeyFamily::integer:
      return hash_integer(bytes, value.binary, type, key, use);
    case KeyFamily::text:
      return hash_text(bytes, type, key, use, encodings);
    case KeyFamily::uuid:
      if (type != oid::kUuid) return std::nullopt;
      if (!value.binary) return hash_uuid_text(bytes);
      return bytes.size() == kUuidBytes ? hash_of_bytes(bytes) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace shoal::types
