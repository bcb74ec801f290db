#include "changes/event.h"

#include <gtest/gtest.h>

#include "base/bytes.h"
#include "base/error.h"

namespace shoal::changes {
namespace {

using namespace std::string_literals;

template <typename T>
std::string big(T value) {
  std::string bytes;
  append_big(bytes, value);
  return bytes;
}

std::string framed(const std::string& output) {
  return "w" + std::string(24, '\1') + output;
}
std::string text(const std::string& value) {
  return "t" + big(static_cast<std::uint32_t>(value.size())) + value;
}

std::string begin() {
  return framed("B" + big<Lsn>(0x1'00000020) + big<Lsn>(0) + big(700U));
}
std::string commit() {
  return framed("C\0"s + big<Lsn>(32) + big<Lsn>(80) + big<Lsn>(0));
}
std::string relation() {
  return framed("R" + big(16400U) + "public\0orders\0d\0\2\1id\0"s + big<Lsn>(0) + "\0note\0"s +
                big<Lsn>(0));
}
std::string update() {
  return framed("U" + big(16400U) + "K\0\2"s + text("1") + "nN\0\2"s + text("") + "u");
}
std::string truncation() {
  return framed("T" + big(2U) + "\0"s + big(5U) + big(6U));
}
std::string note(char flags) {
  return framed("M"s + flags + big<Lsn>(9) + "app\0"s + big(3U) + "a\0b"s);
}
std::string keepalive() {
  return "k" + big<Lsn>(4096) + big<Lsn>(0) + "\1";
}

TEST(Event, TellsWhereATransactionCommitted) {
  EXPECT_EQ(std::get<Begin>(decode(begin())).commit, 0x1'00000020U);
  EXPECT_EQ(std::get<Begin>(decode(begin())).xid, 700U);
  EXPECT_EQ(std::get<Commit>(decode(commit())).end, 80U);
}

TEST(Event, ListsTheColumnsOfATable) {
  const std::string bytes = relation();
  const auto table = std::get<Relation>(decode(bytes));
  EXPECT_EQ(table.table, 16400U);
  ASSERT_EQ(table.columns.size(), 2U);
  EXPECT_TRUE(table.columns[0].is_identity);
  EXPECT_EQ(table.columns[1].name, "note");
  EXPECT_FALSE(table.columns[1].is_identity);
}

TEST(Event, TellsNullEmptyAndUnchangedValuesApart) {
  const std::string bytes = update();
  const auto change = std::get<Change>(decode(bytes));
  EXPECT_EQ(change.before.at(0).text, "1");
  EXPECT_EQ(change.before.at(1).kind, Cell::kNull);
  EXPECT_EQ(change.after.at(0).kind, Cell::kText);
  EXPECT_EQ(change.after.at(1).kind, Cell::kUnchanged);
}

TEST(Event, HasOnlyTheRowsThatWereSent) {
  const std::string row = "\0\1"s + text("7");
  EXPECT_TRUE(std::get<Change>(decode(framed("I" + big(1U) + "N" + row))).before.empty());
  EXPECT_TRUE(std::get<Change>(decode(framed("U" + big(1U) + "N" + row))).before.empty());
  EXPECT_TRUE(std::get<Change>(decode(framed("D" + big(1U) + "O" + row))).after.empty());
  EXPECT_THROW(decode(framed("D" + big(1U) + "N" + row)), Error);
  EXPECT_THROW(decode(framed("I" + big(1U) + "K" + row)), Error);
}

TEST(Event, PassesOnlyTransactionalNotes) {
  const std::string bytes = note(1);
  EXPECT_EQ(std::get<Note>(decode(bytes)).prefix, "app");
  EXPECT_EQ(std::get<Note>(decode(bytes)).content, "a\0b"s);
  EXPECT_TRUE(std::holds_alternative<Ignored>(decode(note(0))));
}

TEST(Event, ReadsTruncationsAndKeepalives) {
  EXPECT_EQ(std::get<Truncate>(decode(truncation())).tables, (std::vector<Oid>{5, 6}));
  EXPECT_EQ(std::get<Keepalive>(decode(keepalive())).sent, 4096U);
  EXPECT_TRUE(std::get<Keepalive>(decode(keepalive())).wants_reply);
}

TEST(Event, RejectsEveryMessageThatIsCutShortOrTooLong) {
  for (const std::string& whole :
       {begin(), commit(), relation(), update(), truncation(), note(1), keepalive()}) {
    for (std::size_t size = 0; size < whole.size(); ++size) {
      EXPECT_THROW(decode(whole.substr(0, size)), Error) << size;
    }
    EXPECT_THROW(decode(whole + "x"), Error);
  }
}

TEST(Event, RejectsUnknownCodesAndLengthsBeyondTheEnd) {
  EXPECT_THROW(decode("x"), Error);
  EXPECT_THROW(decode(framed("S")), Error);
  EXPECT_THROW(decode(framed("I" + big(1U) + "N\0\1b"s + big(0U))), Error);
  EXPECT_THROW(decode(framed("I" + big(1U) + "N\0\1t"s + big(UINT32_MAX))), Error);
  EXPECT_THROW(decode(framed("T" + big(UINT32_MAX) + "\0"s)), Error);
}

TEST(Lsn, IsSpelledAsPostgresDoes) {
  EXPECT_EQ(parse_lsn("16/B374D848"), 0x16'B374D848U);
  EXPECT_EQ(format_lsn(0x16'0000D848), "16/D848");
  for (const char* bad : {"", "16", "16/", "/1", "1/2/3", "100000000/0", "1/g"}) {
    EXPECT_THROW(parse_lsn(bad), Error) << bad;
  }
}

}  // namespace
}  // namespace shoal::changes
