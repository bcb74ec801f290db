#include "copy/key_reader.h"

#include <algorithm>
#include <charconv>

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

}  // namespace

KeyReader::KeyReader(Layout layout)
    : layout_(std::move(layout)),
      stored_{layout_.encodings.server, layout_.encodings.server},
      steps_(layout_.encodings) {
  if (stored_.server == "SQL_ASCII") layout_.encodings = stored_;
  converted_null_ = types::to_server_encoding(layout_.null, layout_.encodings);
}

std::optional<std::uint64_t> KeyReader::hash(std::optional<std::string_view> content) {
  if (layout_.format != Format::binary) {
    const auto field = find_field(*content);
    return field ? hash_field(*field) : std::nullopt;
  }
  const auto hash =
      types::hash_key({content, true}, layout_.key, types::KeyUse::store, layout_.encodings);
  if (!hash) require_conversion(*content);
  return hash;
}

std::optional<std::string_view> KeyReader::find_field(std::string_view line) const {
  std::size_t start = 0;
  for (std::size_t field = 0; field < layout_.key_field; ++field) {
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

std::optional<std::uint64_t> KeyReader::hash_field(std::string_view raw) {
  // The server converts first, so an escape such as \351 gives a byte in its own encoding.
  const auto field = types::to_server_encoding(raw, layout_.encodings, converted_);
  if (!field) {
    require_conversion(raw);
    return std::nullopt;
  }
  const auto value = layout_.format == Format::csv ? decode_csv(*field) : decode_text(*field);
  return types::hash_key({value}, layout_.key, types::KeyUse::store, stored_);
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

std::optional<std::string_view> KeyReader::decode_csv(std::string_view field) {
  if (field.find(layout_.quote) == std::string_view::npos) {
    if (is_null(field) && !layout_.key_force_not_null) return std::nullopt;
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
  if (layout_.key_force_null && is_null(decoded_)) return std::nullopt;
  return decoded_;
}

bool KeyReader::is_null(std::string_view text) const {
  return text == layout_.null || text == converted_null_;
}

// Other keys that cannot be hashed are bad, and a server will say so.
void KeyReader::require_conversion(std::string_view key) const {
  if (layout_.key.family != types::KeyFamily::text || types::is_plain_ascii(key) ||
      types::can_convert(layout_.encodings)) {
    return;
  }
  throw unsupported("cannot route a shard key that is not ASCII from encoding " +
                        layout_.encodings.client + " to " + layout_.encodings.server,
                    "Convert the data to " + layout_.encodings.server + " before COPY.");
}

}  // namespace shoal::copy
