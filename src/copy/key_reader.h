#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/string_map.h"
#include "copy/characters.h"
#include "copy/layout.h"
#include "placement/keyspace.h"

namespace shoal::copy {

// The dates and timestamps that only a server can read, for one column of the key. Each text is
// given its binary form, or none if it is bad.
using Doubts = StringMap<std::string>;

// Finds a row's key, and its point in the keyspace as it will be stored.
class KeyReader {
 public:
  KeyReader(Layout layout, const placement::Keyspace& keyspace);

  // Takes Frame::content. Returns nothing for a key that is missing, or that a server must judge.
  std::optional<std::uint64_t> point(std::string_view content);

  // By column. Once they are answered, the same rows are to be read again.
  std::vector<Doubts>& doubts() { return doubts_; }
  bool has_doubts() const { return !std::ranges::all_of(doubts_, &Doubts::empty); }

 private:
  // The value is valid until the next call.
  std::optional<Value> read(std::string_view content, const KeyField& key);
  std::optional<std::uint64_t> hash(std::string_view content, const KeyField& key);
  std::optional<std::uint64_t> point_in_ranges(std::string_view content, bool asks);
  std::optional<std::string_view> find_field(std::string_view line, std::size_t field) const;
  std::size_t field_end(std::string_view line, std::size_t at) const;
  // These return nothing for NULL.
  std::optional<std::string_view> decode_text(std::string_view field);
  std::optional<std::string_view> decode_csv(std::string_view field, const KeyField& key);
  bool escapes_next(std::string_view text, std::size_t at) const;
  bool is_null(std::string_view text) const;
  void require_conversion(std::string_view text, const KeyField& key) const;

  Layout layout_;
  const placement::Keyspace& keyspace_;
  std::vector<Doubts> doubts_;
  types::Encodings stored_;  // For text that is already in the server's encoding.
  CharacterSteps steps_;
  std::optional<std::string> converted_null_;
  std::string converted_;
  std::string decoded_;
};

}  // namespace shoal::copy
