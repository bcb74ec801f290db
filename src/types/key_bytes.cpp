#include "types/key_bytes.h"

#include <charconv>

#include "base/oids.h"

namespace shoal::types {
namespace {

constexpr std::size_t kLongestName = 63;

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

}  // namespace

Oid type_as_key(const Value& value, const KeyType& key) {
  return value.type == 0 || value.type == oid::kUnknown ? key.base_type : value.type;
}

std::optional<std::string_view> KeyBytes::read(const Value& value, const KeyType& key, KeyUse use,
                                               const Encodings& encodings) {
  const std::string_view bytes = value.bytes.value_or("");
  if (key.family == KeyFamily::uuid) {
    if (value.type != oid::kUuid) return std::nullopt;
    if (!value.binary) return parse_uuid(bytes);
    return bytes.size() == uuid_.size() ? value.bytes : std::nullopt;
  }
  if (value.type != oid::kText && value.type != oid::kVarchar && value.type != oid::kName)
    return std::nullopt;
  const auto text = to_server_encoding(bytes, encodings, converted_);
  if (!text || (value.type == oid::kName && text->size() > kLongestName)) return std::nullopt;
  if (use == KeyUse::compare || key.max_length < 0) return text;
  return fit_length(*text, static_cast<std::size_t>(key.max_length), encodings.server);
}

// Braces are optional, and so is a hyphen between any two groups of four digits.
std::optional<std::string_view> KeyBytes::parse_uuid(std::string_view text) {
  if (text.starts_with('{') && text.ends_with('}')) text = text.substr(1, text.size() - 2);
  for (std::size_t i = 0; i < uuid_.size(); ++i) {
    if (i > 0 && i % 2 == 0 && text.starts_with('-')) text.remove_prefix(1);
    if (text.size() < 2) return std::nullopt;
    const char* pair = text.data();
    unsigned char byte = 0;
    if (std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) return std::nullopt;
    uuid_[i] = static_cast<char>(byte);
    text.remove_prefix(2);
  }
  if (!text.empty()) return std::nullopt;
  return std::string_view(uuid_.data(), uuid_.size());
}

}  // namespace shoal::types
