#include <algorithm>
#include <array>

#include "base/bytes.h"
#include "base/oids.h"
#include "base/text.h"
#include "types/key.h"
#include "types/number.h"

namespace shoal::types {
namespace {

constexpr int kMaxDimensions = 6;

// 0 where the array's type is not known yet; nothing where it cannot hold keys.
std::optional<Oid> element_type(Oid array) {
  using namespace oid;
  constexpr std::pair<Oid, Oid> kElements[] = {{0, 0},
                                               {kUnknown, 0},
                                               {kInt2Array, kInt2},
                                               {kInt4Array, kInt4},
                                               {kInt8Array, kInt8},
                                               {kNumericArray, kNumeric},
                                               {kTextArray, kText},
                                               {kVarcharArray, kVarchar},
                                               {kNameArray, kName},
                                               {kUuidArray, kUuid},
                                               {kDateArray, kDate},
                                               {kTimestampArray, kTimestamp},
                                               {kTimestamptzArray, kTimestamptz}};
  for (const auto& [known, element] : kElements) {
    if (known == array) return element;
  }
  return std::nullopt;
}

// Visits elements as it reads them. Every step returns false where a server must decide.
class ArrayReader {
 public:
  ArrayReader(std::string_view bytes, Oid element, const KeyType& key, const Encodings& encodings,
              const ElementVisitor& visit)
      : rest_(bytes), element_(element), key_(key), encodings_(encodings), visit_(visit) {}

  bool read(bool binary) && { return (binary ? read_binary() : read_text()) && rest_.empty(); }

 private:
  bool add(std::string_view bytes, bool binary) {
    return visit_({bytes, binary, element_}, encodings_);
  }

  bool take_word(std::int32_t& word) {
    if (rest_.size() < sizeof word) return false;
    word = load_big<std::int32_t>(&rest_[0]);
    rest_.remove_prefix(sizeof word);
    return true;
  }

  // Gives the number of elements.
  std::optional<std::int64_t> read_binary_header() {
    std::int32_t dimensions = 0;
    std::int32_t flags = 0;
    std::int32_t type = 0;
    if (!take_word(dimensions) || !take_word(flags) || !take_word(type) || dimensions < 0 ||
        dimensions > kMaxDimensions || (flags & ~1) != 0 || type == 0 ||
        (element_ != 0 && element_ != static_cast<Oid>(type))) {
      return std::nullopt;
    }
    element_ = static_cast<Oid>(type);
    std::int64_t count = dimensions == 0 ? 0 : 1;
    for (int i = 0; i < dimensions; ++i) {
      std::int32_t length = 0;
      std::int32_t lower_bound = 0;
      if (!take_word(length) || !take_word(lower_bound) || length < 0) return std::nullopt;
      count *= length;
      if (count > std::ssize(rest_)) return std::nullopt;
    }
    return count;
  }

  bool read_binary() {
    const auto count = read_binary_header();
    if (!count) return false;
    for (std::int64_t i = 0; i < *count; ++i) {
      std::int32_t length = 0;
      if (!take_word(length)) return false;
      if (length == -1) continue;
      const auto size = static_cast<std::size_t>(length);
      if (size > rest_.size() || !add(rest_.substr(0, size), true)) return false;
      rest_.remove_prefix(size);
    }
    return true;
  }

  void skip_spaces() {
    while (!rest_.empty() && is_space(rest_.front())) rest_.remove_prefix(1);
  }

  bool take(char c) {
    skip_spaces();
    if (!rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    skip_spaces();
    return true;
  }

  // Explicit bounds, empty inner lists and ragged lists are left to a server: versions differ.
  bool read_text() {
    while (dimensions_ <= kMaxDimensions && take('{')) ++dimensions_;
    if (dimensions_ == 0 || dimensions_ > kMaxDimensions) return false;
    if (dimensions_ == 1 && take('}')) return true;
    return read_list(0, true);
  }

  // `opened` says that the braces of the first inner lists have been read, as has this list's.
  bool read_list(int depth, bool opened) {
    std::size_t length = 0;
    do {
      const bool inner_opened = opened && length == 0;
      const bool good = depth + 1 == dimensions_
                            ? read_element()
                            : (inner_opened || take('{')) && read_list(depth + 1, inner_opened);
      if (!good) return false;
      ++length;
    } while (take(','));
    if (opened) lengths_[depth] = length;
    return length == lengths_[depth] && take('}');
  }

  bool read_element() {
    const bool quoted = rest_.starts_with('"');
    const std::string_view stops = quoted ? "\"" : "\",{}";
    if (quoted) rest_.remove_prefix(1);
    text_.clear();
    std::size_t escaped_size = 0;  // Spaces up to here are not trimmed.
    for (; !rest_.empty() && stops.find(rest_[0]) == stops.npos; rest_.remove_prefix(1)) {
      if (rest_[0] == '\\' && rest_.size() > 1) {
        rest_.remove_prefix(1);
        escaped_size = text_.size() + 1;
      }
      text_ += rest_[0];
    }
    if (quoted) return take('"') && add(text_, false);
    while (text_.size() > escaped_size && is_space(text_.back())) text_.pop_back();
    if (escaped_size == 0 && text_.size() == 4 && lowercase(text_) == "null") {
      // With array_nulls off, which the router does not follow, this is the word itself.
      return key_.family != KeyFamily::text || add(text_, false);
    }
    return !text_.empty() && add(text_, false);
  }

  std::string_view rest_;
  Oid element_;
  const KeyType& key_;
  const Encodings& encodings_;
  const ElementVisitor& visit_;
  int dimensions_ = 0;
  std::array<std::size_t, kMaxDimensions> lengths_{};
  std::string text_;
};

}  // namespace

bool visit_key_array(const Value& array, const KeyType& key, const Encodings& encodings,
                     const ElementVisitor& visit) {
  if (!array.bytes) return true;
  const auto element = element_type(array.type);
  if (!element) return false;
  if (array.binary) return ArrayReader(*array.bytes, *element, key, encodings, visit).read(true);
  // The server converts the whole text before it looks for quotes and commas.
  std::string buffer;
  const auto text = to_server_encoding(*array.bytes, encodings, buffer);
  const Encodings converted{encodings.server, encodings.server, encodings.widest_offset};
  return text && ArrayReader(*text, *element, key, converted, visit).read(false);
}

std::optional<std::vector<std::uint64_t>> hash_key_array(const Value& array, const KeyType& key,
                                                         const Encodings& encodings) {
  std::vector<std::uint64_t> hashes;
  const auto add = [&](const Value& element, const Encodings& its_encodings) {
    const auto hash = hash_key(element, key, KeyUse::compare, its_encodings);
    if (hash) hashes.push_back(*hash);
    return hash.has_value();
  };
  if (!visit_key_array(array, key, encodings, add)) return std::nullopt;
  return hashes;
}

}  // namespace shoal::types
