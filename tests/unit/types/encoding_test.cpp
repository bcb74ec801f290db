#include "types/encoding.h"

#include <gtest/gtest.h>

namespace shoal::types {
namespace {

TEST(Encoding, ConvertsToAndFromUnicode) {
  EXPECT_EQ(to_server_encoding("a\x80", {"WIN1252", "UTF8"}), "a€");
  EXPECT_EQ(to_server_encoding("\x95\x5c", {"SJIS", "UTF8"}), "表");
  EXPECT_EQ(to_server_encoding("é", {"UTF8", "LATIN1"}), "\xe9");
  EXPECT_EQ(to_server_encoding("日", {"UTF8", "LATIN1"}), std::nullopt);
  EXPECT_EQ(to_server_encoding("\x81", {"WIN1252", "UTF8"}), std::nullopt);
}

TEST(Encoding, OnlyChecksTextWhereEitherSideIsSqlAscii) {
  EXPECT_EQ(to_server_encoding("é", {"SQL_ASCII", "UTF8"}), "é");
  EXPECT_EQ(to_server_encoding("\xe9", {"SQL_ASCII", "UTF8"}), std::nullopt);
  EXPECT_EQ(to_server_encoding("\xe9", {"LATIN1", "SQL_ASCII"}), "\xe9");
  EXPECT_EQ(to_server_encoding("\x95\x5c", {"SJIS", "SQL_ASCII"}), std::nullopt);
}

TEST(Encoding, LeavesOtherConversionsToAServer) {
  for (const Encodings& pair : {Encodings{"BIG5", "UTF8"}, Encodings{"LATIN2", "WIN1250"}}) {
    EXPECT_FALSE(can_convert(pair));
    EXPECT_EQ(to_server_encoding("\xe4\xe4", pair), std::nullopt);
    EXPECT_EQ(to_server_encoding("plain", pair), "plain");
  }
  EXPECT_TRUE(can_convert({"LATIN2", "UTF8"}));
}

TEST(Encoding, KnowsNames) {
  EXPECT_EQ(canonical_encoding("'utf-8'"), "UTF8");
  EXPECT_EQ(canonical_encoding("ISO_8859-1"), "LATIN1");
  EXPECT_EQ(canonical_encoding("klingon"), std::nullopt);
  EXPECT_TRUE(embeds_ascii("SJIS"));
  EXPECT_FALSE(embeds_ascii("EUC_JP"));
  EXPECT_FALSE(embeds_ascii("klingon"));
}

TEST(Encoding, CountsCharacters) {
  EXPECT_EQ(count_characters("aé日", "UTF8"), 3U);
  EXPECT_EQ(count_characters("aé日", "LATIN1"), 6U);
  EXPECT_EQ(count_characters("\x81\x30\x81\x30\x81", "GB18030"), 2U);
}

}  // namespace
}  // namespace shoal::types
