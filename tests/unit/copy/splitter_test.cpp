#include "copy/splitter.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "base/bytes.h"
#include "base/error.h"
#include "base/oids.h"

namespace shoal::copy {
namespace {

using namespace std::string_literals;
using Key = std::optional<std::string>;
using Streams = std::array<std::string, 3>;

constexpr types::KeyType kTextKey{types::KeyFamily::text, oid::kText};
constexpr types::KeyType kIntegerKey{types::KeyFamily::integer, oid::kInt4};

Layout with_syntax(Layout layout, Syntax syntax) {
  static_cast<Syntax&>(layout) = std::move(syntax);
  return layout;
}

const Layout kText{.key = {{kIntegerKey}}};
const Layout kCsv = with_syntax(kText, {.format = Format::csv, .delimiter = ',', .null = ""});
const Layout kBinary = with_syntax(kText, {Format::binary});
const std::string kHeader = "PGCOPY\n\377\r\n\0\0\0\0\0\0\0\0\3ext"s;
const std::string kTrailer = "\xff\xff";

std::size_t slot(const Key& key, const types::KeyType& type) {
  return placement::slot_of(types::hash_key({key}, type, types::KeyUse::store, {}).value());
}

// Shard 1 has the key 1, shard 2 has `wanted`, and shard 0 has all else.
placement::Keyspace keyspace_with(std::size_t wanted = slot("2", kIntegerKey)) {
  placement::Keyspace keyspace{.owners = std::vector<ShardId>(placement::kSlots),
                               .shards = {0, 1, 2}};
  keyspace.owners[slot("1", kIntegerKey)] = 1;
  keyspace.owners[wanted] = 2;
  return keyspace;
}

const placement::Keyspace kKeyspace = keyspace_with();

Streams split_in_pieces(const Layout& layout, std::string_view data,
                        const placement::Keyspace& keyspace, const auto& piece_size) {
  Splitter splitter(layout, keyspace);
  while (!data.empty()) {
    const std::string piece(data.substr(0, piece_size()));
    splitter.feed(piece);
    data.remove_prefix(piece.size());
  }
  splitter.finish();
  return {splitter.output(0), splitter.output(1), splitter.output(2)};
}

Streams split(const Layout& layout, std::string_view data,
              const placement::Keyspace& keyspace = kKeyspace) {
  const Streams whole = split_in_pieces(layout, data, keyspace, [&] { return data.size(); });
  EXPECT_EQ(split_in_pieces(layout, data, keyspace, [] { return 1U; }), whole);
  return whole;
}

void expect_key(Layout layout, const std::string& row, const Key& key) {
  layout.key.resize(1);
  layout.key[0].type = kTextKey;
  layout.key[0].field = 1;
  EXPECT_EQ(split(layout, row, keyspace_with(slot(key, kTextKey))), (Streams{"", "", row}));
}

std::string refusal(const Layout& layout, std::string_view data) {
  try {
    split(layout, data);
  } catch (const Error& error) {
    return std::string(error.sqlstate());
  }
  return "";
}

std::string binary_row(std::initializer_list<Key> fields) {
  std::string row;
  append_big(row, static_cast<std::int16_t>(fields.size()));
  for (const Key& field : fields) {
    append_big(row, field ? static_cast<std::int32_t>(field->size()) : -1);
    row += field.value_or("");
  }
  return row;
}

TEST(Splitter, DecodesTextKeys) {
  expect_key(kText, "a\\\tb\\\n\tc\\\td\te\n", "c\td");
  expect_key(kText, "a\\\\\t\\101\\18\\x41B\\xg\\n\\q\\501\r\n", "A\0018ABxg\nqA");
  expect_key(kText, "a\t\\N\n", std::nullopt);
  expect_key(kText, "a\t\\\\N\n", "\\N");
  expect_key(kText, "a\t\n", "");
  expect_key(kText, "a\tb\\", "b");
  expect_key({{.null = "a"}}, "x\t\\141\n", "a");
}

TEST(Splitter, DecodesCsvKeys) {
  expect_key(kCsv, "\"a,\n\"\"\",b\"\"\",\r\"c,d\n", "b\",\rc");
  expect_key(kCsv, "a,\"b\"\"\\\"\n", "b\"\\");
  Layout custom = kCsv;
  custom.quote = '\'';
  custom.escape = '!';
  expect_key(custom, "'!',\n',!'!!!'!x'\"\n", "!!'!x\"");
}

TEST(Splitter, FollowsForcedNulls) {
  Layout layout = kCsv;
  for (const bool forced : {false, true}) {
    layout.key[0].force_null = layout.key[0].force_not_null = forced;
    expect_key(layout, "a,\n", forced ? Key("") : Key());
    expect_key(layout, "a,\"\"\n", forced ? Key() : Key(""));
  }
}

TEST(Splitter, ConvertsKeysBeforeItReadsEscapes) {
  expect_key({.encodings = {"LATIN1", "UTF8"}}, "a\t\xe9\\303\\251\n", "éé");
  expect_key({.encodings = {"SJIS", "UTF8"}}, "\x95\x5c\t\x95\x5c\n", "表");
  expect_key({.encodings = {"BIG5", "UTF8"}}, "\xa5\x5c\tplain\n", "plain");
  EXPECT_EQ(refusal({.key = {{kTextKey}}, .encodings = {"BIG5", "UTF8"}}, "\xa4\xa4\n"), "0A000");
  EXPECT_EQ(refusal({.key = {{kTextKey}}, .encodings = {"SHIFT_JIS_2004", "UTF8"}}, ""), "0A000");
}

TEST(Splitter, SendsDoubtfulKeysToTheFirstShard) {
  EXPECT_EQ(split(kText,
                  "\xef\xbb\xbf"
                  "1\n0y1\n\n1\n2"),
            (Streams{"\xef\xbb\xbf"
                     "1\n0y1\n\n",
                     "1\n", "2"}));
  EXPECT_EQ(split({.key = {{kIntegerKey, 1}}}, "1\n"), (Streams{"1\n", "", ""}));
}

TEST(Splitter, SendsTheHeaderEverywhere) {
  Layout layout = kCsv;
  layout.header = true;
  EXPECT_EQ(split(layout, "\"\n\"\r1\r2\r"), (Streams{"\"\n\"\r", "\"\n\"\r1\r", "\"\n\"\r2\r"}));
}

TEST(Splitter, ShowsMixedLineEndsToAShardThatCanTell) {
  EXPECT_EQ(split(kText, "1\n2\r\n2\n"), (Streams{"", "1\n2\r\n2\n", ""}));
  EXPECT_EQ(split(kCsv, "1\r\n2\n"), (Streams{"", "1\r\n2\n", ""}));
  EXPECT_EQ(split(kText, "1\r\n2\r"), (Streams{"", "1\r\n2\r", ""}));
  EXPECT_EQ(split(kText, "1\r2\r\n"), (Streams{"", "1\r \n", "2\r"}));
  EXPECT_EQ(split(kText, "1\n2\\.\r"), (Streams{"", "1\n2\\.\r", ""}));
}

TEST(Splitter, StopsAtTheEndMarker) {
  EXPECT_EQ(split(kText, "1\n\\.\n2\n"), (Streams{"", "1\n\\.\n2\n", ""}));
  EXPECT_EQ(split(kText, "1\r\n2\\.\r\n1\r\n"), (Streams{"", "1\r\n", "2\\.\r\n1\r\n"}));
  EXPECT_EQ(split(kText, "1\t\\\\.\n2\n"), (Streams{"", "1\t\\\\.\n", "2\n"}));
  EXPECT_EQ(split(kCsv, "1\n\\.\n2\n"), (Streams{"", "1\n\\.\n2\n", ""}));
  EXPECT_EQ(split(kCsv, "\\.x\n1,\"\n\\.\n\"\n2\n"), (Streams{"\\.x\n", "1,\"\n\\.\n\"\n", "2\n"}));
}

TEST(Splitter, GivesEveryShardAWholeBinaryStream) {
  const std::string one = binary_row({"\0\0\0\1"s, std::nullopt});
  const std::string two = binary_row({"\0\0\0\2"s, kTrailer});
  const std::string null = binary_row({std::nullopt, ""});
  EXPECT_EQ(
      split(kBinary, kHeader + one + two + null + kTrailer),
      (Streams{kHeader + null + kTrailer, kHeader + one + kTrailer, kHeader + two + kTrailer}));
}

TEST(Splitter, PassesBadBinaryDataOn) {
  const std::string one = binary_row({"\0\0\0\1"s});
  const std::string ended = kHeader + kTrailer;
  EXPECT_EQ(split(kBinary, "PGC"), (Streams{"PGC", "PGC", "PGC"}));
  EXPECT_EQ(split(kBinary, ended + "x"), (Streams{ended + "x", ended, ended}));
  const std::string start = kHeader + one;
  for (const std::string& bad :
       {one.substr(0, 7), binary_row({"\0\0\0\2"s, ""}), "\0\1\xff\xff\xff\xfe..."s}) {
    EXPECT_EQ(split(kBinary, start + bad), (Streams{kHeader, start + bad, kHeader}));
  }
}

TEST(Splitter, RefusesARowPastTheLimit) {
  const Layout layout{.key = {{kIntegerKey}}, .max_row_bytes = 4};
  EXPECT_EQ(refusal(layout, "100\n200\n"), "");
  EXPECT_EQ(refusal(layout, "1000\n"), "54000");
  EXPECT_EQ(refusal(layout, "10000"), "54000");
}

// This would run for hours if a row were read anew with each piece.
TEST(Splitter, TakesAHugeRowInSmallPieces) {
  const std::string value(4'000'000, 'x');
  const std::string line = "1\t" + value + '\n';
  EXPECT_TRUE(split_in_pieces(kText, line, kKeyspace, [] { return 8U; })[1] == line);
  const std::string stream = kHeader + binary_row({"\0\0\0\1"s, value});
  EXPECT_TRUE(split_in_pieces(kBinary, stream, kKeyspace, [] { return 8U; })[1] == stream);
}

TEST(Splitter, CountsLinesAsTheServerDoes) {
  Splitter splitter(kCsv, kKeyspace);
  // A quoted newline counts only once a server has seen that lines end in one.
  splitter.feed("1,\"\n\"\n2,\"\n\"\n1,\"\n\n\"\n2\n");
  EXPECT_EQ(splitter.client_line(1, 1), 1U);
  EXPECT_EQ(splitter.client_line(2, 1), 3U);
  EXPECT_EQ(splitter.client_line(1, 4), 6U);
  EXPECT_EQ(splitter.client_line(2, 2), 7U);
  EXPECT_EQ(splitter.client_line(2, 3), std::nullopt);
  EXPECT_EQ(splitter.client_line(0, 0), std::nullopt);
}

TEST(LineMap, ForgetsOldLines) {
  LineMap lines;
  lines.add(11, LineMap::kCapacity + 11, LineMap::kCapacity + 1);
  EXPECT_EQ(lines.find(1), std::nullopt);
  EXPECT_EQ(lines.find(2), 12U);
  EXPECT_EQ(lines.find(LineMap::kCapacity + 1), LineMap::kCapacity + 11);
}

class SplitterProperty : public testing::TestWithParam<Format> {
 protected:
  std::size_t below(std::size_t limit) { return random_() % limit; }

  std::string random_value() {
    constexpr std::string_view kAlphabet = "ab.,\t\r\n\\\"";
    std::string value(below(5), ' ');
    for (char& c : value) c = kAlphabet[below(kAlphabet.size())];
    return value;
  }

  static std::string encode(const std::string& value) {
    const bool csv = GetParam() == Format::csv;
    const std::string_view special = csv ? "\"" : "\t\r\n\\";
    std::string field;
    for (const char c : value) {
      if (special.find(c) != std::string_view::npos) field += special.back();
      field += c;
    }
    return csv ? '"' + field + '"' : field;
  }

  std::mt19937 random_{1};
};

TEST_P(SplitterProperty, CutsChangeNothing) {
  const bool binary = GetParam() == Format::binary;
  const Layout layout = with_syntax({.key = {{kTextKey, 1}}}, {GetParam()});
  placement::Keyspace keyspace = kKeyspace;
  for (ShardId& owner : keyspace.owners) owner = static_cast<ShardId>(below(3));
  const auto piece_size = [this] { return 1 + below(12); };

  for (int round = 0; round < 300; ++round) {
    const char* line_end = std::array{"\n", "\r", "\r\n"}[below(3)];
    std::string data = binary ? kHeader : "";
    Streams expected{data, data, data};
    for (std::size_t rows = below(10); rows > 0; --rows) {
      const std::string key = random_value();
      const std::string row = binary ? binary_row({random_value(), key})
                                     : encode(random_value()) + '\t' + encode(key) + line_end;
      data += row;
      expected[keyspace.owners[slot(key, kTextKey)]] += row;
    }
    ASSERT_EQ(split_in_pieces(layout, data, keyspace, piece_size), expected);

    data.insert(below(data.size() + 1), random_value());
    ASSERT_EQ(split_in_pieces(layout, data, keyspace, piece_size), split(layout, data, keyspace));
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, SplitterProperty,
                         testing::Values(Format::text, Format::csv, Format::binary));

}  // namespace
}  // namespace shoal::copy
