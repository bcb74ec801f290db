#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace shoal::types {

// PostgreSQL's canonical names ("UTF8", "LATIN1") for a client's and the database's encodings.
struct Encodings {
  std::string client = "UTF8";
  std::string server = "UTF8";
  int widest_offset = 170;  // The most hours by which the client's time zone can differ from UTC.
};

// `text` as the server would hold it, or nothing where only a server can tell.
std::optional<std::string> to_server_encoding(std::string_view text, const Encodings& encodings);

// The same without a copy: the result borrows from `text` unless it had to be converted.
std::optional<std::string_view> to_server_encoding(std::string_view text,
                                                   const Encodings& encodings, std::string& buffer);

// True if `to_server_encoding` fails only for text that the server rejects too.
bool can_convert(const Encodings& encodings);

// True if none of the bytes is NUL or has its high bit set. Such text is the same in all encodings.
bool is_plain_ascii(std::string_view text);

// True for encodings such as SJIS, whose characters may contain ASCII bytes.
bool embeds_ascii(std::string_view encoding);

// The canonical name for any spelling that PostgreSQL accepts.
std::optional<std::string> canonical_encoding(std::string_view name);

// Error positions count characters.
std::size_t count_characters(std::string_view text, std::string_view encoding);

}  // namespace shoal::types
