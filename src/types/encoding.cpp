#include "types/encoding.h"

#include <iconv.h>

#include <algorithm>
#include <cstdint>
#include <limits>
#include <map>
#include <memory>

extern "C" {
#include <postgres_fe.h>
// postgres_fe.h must come first.
#include <mb/pg_wchar.h>
}

namespace shoal::types {
namespace {

// Negative for an unknown name.
int encoding_id(std::string_view name) {
  if (name.find('\0') != std::string_view::npos) return -1;
  return pg_char_to_encoding(std::string(name).c_str());
}

bool is_valid(std::string_view text, int encoding) {
  if (text.size() > std::numeric_limits<int>::max()) return false;
  const int size = static_cast<int>(text.size());
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is passed
  return pg_encoding_verifymbstr(encoding, text.data(), size) == size;
}

// The encodings in which iconv converts every character that PostgreSQL accepts as PostgreSQL does.
// It accepts a few more, which is harmless: the shard that gets them raises an error.
const char* iconv_name(int encoding, bool as_source) {
  static const std::map<int, const char*> sources = {{PG_SJIS, "CP932"},
                                                     {PG_GBK, "GBK"},
                                                     {PG_EUC_CN, "EUC-CN"},
                                                     {PG_EUC_JP, "EUC-JP-MS"},
                                                     {PG_EUC_KR, "EUC-KR"}};
  if (as_source && sources.contains(encoding)) return sources.at(encoding);
  static const std::map<int, const char*> names = {{PG_UTF8, "UTF-8"},
                                                   {PG_LATIN1, "ISO-8859-1"},
                                                   {PG_LATIN2, "ISO-8859-2"},
                                                   {PG_LATIN3, "ISO-8859-3"},
                                                   {PG_LATIN4, "ISO-8859-4"},
                                                   {PG_LATIN5, "ISO-8859-9"},
                                                   {PG_LATIN6, "ISO-8859-10"},
                                                   {PG_LATIN7, "ISO-8859-13"},
                                                   {PG_LATIN8, "ISO-8859-14"},
                                                   {PG_LATIN9, "ISO-8859-15"},
                                                   {PG_LATIN10, "ISO-8859-16"},
                                                   {PG_ISO_8859_5, "ISO-8859-5"},
                                                   {PG_ISO_8859_6, "ISO-8859-6"},
                                                   {PG_ISO_8859_7, "ISO-8859-7"},
                                                   {PG_ISO_8859_8, "ISO-8859-8"},
                                                   {PG_WIN866, "CP866"},
                                                   {PG_WIN874, "CP874"},
                                                   {PG_WIN1250, "CP1250"},
                                                   {PG_WIN1251, "CP1251"},
                                                   {PG_WIN1252, "CP1252"},
                                                   {PG_WIN1253, "CP1253"},
                                                   {PG_WIN1254, "CP1254"},
                                                   {PG_WIN1256, "CP1256"},
                                                   {PG_WIN1257, "CP1257"},
                                                   {PG_KOI8R, "KOI8-R"},
                                                   {PG_KOI8U, "KOI8-U"}};
  const auto found = names.find(encoding);
  return found == names.end() ? nullptr : found->second;
}

// Null if there is none. Opening one is slow, so each thread keeps those that it has used.
iconv_t find_converter(int from, int to) {
  // Between two other encodings PostgreSQL has tables of its own.
  if (from != PG_UTF8 && to != PG_UTF8) return nullptr;
  if (iconv_name(from, true) == nullptr || iconv_name(to, false) == nullptr) return nullptr;
  using Converter = std::unique_ptr<void, decltype([](iconv_t open) { iconv_close(open); })>;
  thread_local std::map<std::pair<int, int>, Converter> converters;
  Converter& converter = converters[{from, to}];
  if (!converter) {
    iconv_t opened = iconv_open(iconv_name(to, false), iconv_name(from, true));
    if (reinterpret_cast<std::intptr_t>(opened) != -1) converter.reset(opened);
  }
  return converter.get();
}

bool convert(std::string_view text, int from, int to, std::string& result) {
  iconv_t converter = find_converter(from, to);
  if (converter == nullptr) return false;
  result.resize(text.size() * MAX_CONVERSION_GROWTH);
  char* in = const_cast<char*>(text.data());
  char* out = result.data();
  std::size_t in_left = text.size();
  std::size_t out_left = result.size();
  if (iconv(converter, &in, &in_left, &out, &out_left) != 0) return false;
  result.resize(result.size() - out_left);
  return true;
}

}  // namespace

bool is_plain_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char c) { return static_cast<signed char>(c) > 0; });
}

std::optional<std::string_view> to_server_encoding(std::string_view text,
                                                   const Encodings& encodings,
                                                   std::string& buffer) {
  if (is_plain_ascii(text)) return text;
  const int server = encoding_id(encodings.server);
  int client = encodings.client == encodings.server ? server : encoding_id(encodings.client);
  if (client == PG_SQL_ASCII) client = server;
  if (client < 0 || server < 0 || !is_valid(text, client)) return std::nullopt;
  if (client == server || (server == PG_SQL_ASCII && PG_VALID_BE_ENCODING(client))) return text;
  if (!convert(text, client, server, buffer)) return std::nullopt;
  return buffer;
}

std::optional<std::string> to_server_encoding(std::string_view text, const Encodings& encodings) {
  std::string buffer;
  return std::optional<std::string>(to_server_encoding(text, encodings, buffer));
}

bool can_convert(const Encodings& encodings) {
  const int client = encoding_id(encodings.client);
  const int server = encoding_id(encodings.server);
  return client == server || client == PG_SQL_ASCII || server == PG_SQL_ASCII ||
         find_converter(client, server) != nullptr;
}

bool embeds_ascii(std::string_view encoding) {
  return PG_ENCODING_IS_CLIENT_ONLY(encoding_id(encoding));
}

std::optional<std::string> canonical_encoding(std::string_view name) {
  const int encoding = encoding_id(name);
  if (encoding < 0) return std::nullopt;
  return pg_encoding_to_char(encoding);
}

std::size_t count_characters(std::string_view text, std::string_view encoding) {
  const int id = encoding_id(encoding);
  if (id < 0) return text.size();
  std::size_t count = 0;
  for (std::size_t at = 0; at < text.size(); ++count) {
    // GB18030 looks at a second byte, which the text may lack.
    const char start[] = {text[at], at + 1 < text.size() ? text[at + 1] : '\0'};
    at += static_cast<std::size_t>(pg_encoding_mblen(id, start));
  }
  return count;
}

}  // namespace shoal::types
