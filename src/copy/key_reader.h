#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "copy/characters.h"
#include "copy/layout.h"

namespace shoal::copy {

// Finds a row's key, and hashes it as it will be stored.
class KeyReader {
 public:
  explicit KeyReader(Layout layout);

  // Takes Frame::content. Returns nothing for a key that is missing, or that a server must judge.
  std::optional<std::uint64_t> hash(std::optional<std::string_view> content);

 private:
  std::optional<std::string_view> find_field(std::string_view line) const;
  std::size_t field_end(std::string_view line, std::size_t at) const;
  std::optional<std::uint64_t> hash_field(std::string_view raw);
  // These return nothing for NULL.
  std::optional<std::string_view> decode_text(std::string_view field);
  std::optional<std::string_view> decode_csv(std::string_view field);
  bool escapes_next(std::string_view text, std::size_t at) const;
  bool is_null(std::string_view text) const;
  void require_conversion(std::string_view key) const;

  Layout layout_;
  types::Encodings stored_;  // For text that is already in the server's encoding.
  CharacterSteps steps_;
  std::optional<std::string> converted_null_;
  std::string converted_;
  std::string decoded_;
};

}  // namespace shoal::copy
