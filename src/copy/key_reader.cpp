#include "copy/key_reader.h"

#include <algorithm>
#include <charconv>

#include "base/bytes.h"
#include "base/error.h"

namespace shoal::copy {
namespace {

// Removes the escape at the start of `rest`, whose backslash has been read, and gives its byte.
char take_escape(std::string_view& rest) {
  const bool hex = rest[0] == 'x';
  const char* digits = rest.data() + hex;
  const char* limit = rest.data() + std::min<std::size_t>(rest.size(), 3);
  unsigned value = 0;
  if (const char* end = std::from_chars(digits, limit, value, hex ? 16 : 8).ptr; end != digits) {
    rest.remove_prefix(static_cast<std::size_t>(end - rest.data()));
    return static_cast<char>(value);
  }
  const char c = rest[0];
  rest.remove_prefix(1);
  const std::size_t control = std::string_view("bfnrtv").find(c);
  return control == std::string_view::npos ? c : "\b\f\n\r\t\v"[control];
}

std::optional<std::string_view> binary_field(std::string_view row, std::size_t field) {
  constexpr std::size_t kCountSize = 2;
  constexpr std::size_t kLengthSize = 4;
  for (row.remove_prefix(kCountSize);; --field) {
    const auto length = load_big<std::int32_t>(&row[0]);
    const std::string_view value =
        row.substr(kLengthSize, static_cast<std::size_t>(std::max(length, 0)));
    if (field == 0) return length < 0 ? std::nullopt : std::optional(value);
    row.remove_prefix(kLengthSize + value.size());
  }
}

}  // namespace

KeyReader::KeyReader(Layout layout, const placement::Keyspace& keyspace)
    : layout_(std::move(layout)),
      keyspace_(keyspace),
      doubts_(layout_.key.size()),
      stored_{layout_.encodings.server, layout_.encodings.server, layout_.encodings.widest_offset},
      steps_(layout_.encodings) {
  if (stored_.server == "SQL_ASCII") layout_.encodings = stored_;
  converted_null_ = types::to_server_encoding(layout_.null, layout_.encodings);
}

std::optional<std::uint64_t> KeyReader::point(std::string_view content) {
  if (keyspace_.is_range()) {
    const auto point = point_in_ranges(content, false);
    return point ? point : point_in_ranges(content, true);
  }
  const auto key = hash(content, layout_.key[0]);
  const placement::Salt* salt = key ? placement::find_salt(layout_.salts, *key) : nullptr;
  if (salt == nullptr) return key;
  const auto sub_key = hash(content, layout_.key[1]);
  return sub_key ? std::optional(salt->point_of(*sub_key)) : std::nullopt;
}

std::optional<std::uint64_t> KeyReader::hash(std::string_view content, const KeyField& key) {
  const auto value = read(content, key);
  return value ? types::hash_key(*value, key.type, types::KeyUse::store, stored_) : std::nullopt;
}

std::optional<std::uint64_t> KeyReader::point_in_ranges(std::string_view content, bool asks) {
  types::Estimate whole;
  bool is_read = true;
  for (std::size_t place = 0; place < layout_.key.size(); ++place) {
    const types::KeyType& type = layout_.key[place].type;
    std::optional<Value> value = read(content, layout_.key[place]);
    if (!value) return std::nullopt;
    if (asks && types::is_moment(type.family) && value->bytes && !value->binary &&
        types::is_plain_ascii(*value->bytes))
      value = {doubts_[place][std::string(*value->bytes)], true};
    const auto own = types::locate_key(*value, type, types::KeyUse::store, stored_);
    if (own) whole.append(*own);
    is_read &= own.has_value();
  }
  return is_read ? keyspace_.point_of(whole) : std::nullopt;
}

std::optional<Value> KeyReader::read(std::string_view content, const KeyField& key) {
  const bool is_binary = layout_.format == Format::binary;
  const auto raw = is_binary ? binary_field(content, key.field) : find_field(content, key.field);
  if (is_binary && (!raw || key.type.family != types::KeyFamily::text)) return Value{raw, true};
  if (!raw) return std::nullopt;
  // The server converts first, so an escape such as \351 gives a byte in its own encoding.
  const auto field = types::to_server_encoding(*raw, layout_.encodings, converted_);
  if (!field) {
    require_conversion(*raw, key);
    return std::nullopt;
  }
  if (is_binary) return Value{field, true};
  return Value{layout_.format == Format::csv ? decode_csv(*field, key) : decode_text(*field)};
}

std::optional<std::string_view> KeyReader::find_field(std::string_view line,
                                                      std::size_t field) const {
  std::size_t start = 0;
  for (; field > 0; --field) {
    start = field_end(line, start) + 1;
    if (start > line.size()) return std::nullopt;
  }
  return line.substr(start, field_end(line, start) - start);
}

bool KeyReader::escapes_next(std::string_view text, std::size_t at) const {
  return text[at] == layout_.escape && at + 1 < text.size() &&
         (text[at + 1] == layout_.escape || text[at + 1] == layout_.quote);
}

std::size_t KeyReader::field_end(std::string_view line, std::size_t at) const {
  const bool csv = layout_.format == Format::csv;
  bool quoted = false;
  for (; at < line.size() && (quoted || line[at] != layout_.delimiter); at += steps_[line[at]]) {
    if (csv ? quoted && escapes_next(line, at) : line[at] == '\\') {
      // The server drops a backslash that ends the data.
      if (at + 1 == line.size()) break;
      ++at;
    } else if (csv && line[at] == layout_.quote) {
      quoted = !quoted;
    }
  }
  return std::min(at, line.size());
}

std::optional<std::string_view> KeyReader::decode_text(std::string_view field) {
  if (is_null(field)) return std::nullopt;
  if (field.find('\\') == std::string_view::npos) return field;
  decoded_.clear();
  while (!field.empty()) {
    const char c = field[0];
    field.remove_prefix(1);
    decoded_ += c == '\\' && !field.empty() ? take_escape(field) : c;
  }
  return decoded_;
}

std::optional<std::string_view> KeyReader::decode_csv(std::string_view field, const KeyField& key) {
  if (field.find(layout_.quote) == std::string_view::npos) {
    if (is_null(field) && !key.force_not_null) return std::nullopt;
    return field;
  }
  decoded_.clear();
  bool quoted = false;
  for (std::size_t at = 0; at < field.size(); ++at) {
    if (quoted && escapes_next(field, at)) {
      decoded_ += field[++at];
    } else if (field[at] == layout_.quote) {
      quoted = !quoted;
    } else {
      decoded_ += field[at];
    }
  }
  if (key.force_null && is_null(decoded_)) return std::nullopt;
  return decoded_;
}

bool KeyReader::is_null(std::string_view text) const {
  return text == layout_.null || text == converted_null_;
}

// Other keys that cannot be read are bad, and a server will say so.
void KeyReader::require_conversion(std::string_view text, const KeyField& key) const {
  if (key.type.family != types::KeyFamily::text || types::is_plain_ascii(text) ||
      types::can_convert(layout_.encodings)) {
    return;
  }
  throw unsupported("cannot route a shard key that is not ASCII from encoding " +
                        layout_.encodings.client + " to " + layout_.encodings.server,
                    "Convert the data to " + layout_.encodings.server + " before COPY.");
}

}  // namespace shoal::copy
