#include <gtest/gtest.h>

#include "wire/protocol.h"
#include "wire/startup.h"

namespace shoal::wire {
namespace {

using namespace std::string_literals;
using Settings = std::map<std::string, std::string>;

template <typename Work>
std::string sqlstate_of(Work work) {
  try {
    work();
  } catch (const Error& error) {
    return std::string(error.sqlstate());
  }
  return "none";
}

Startup with_options(const std::string& options) {
  return read_startup("user\0ann\0options\0"s + options + "\0\0"s);
}

TEST(Framing, WaitsForTheWholeMessage) {
  std::string bytes;
  Writer(bytes, 'Q').string("SELECT 1");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(peek(std::string_view(bytes).substr(0, size)));
  }
  bytes += "more";
  EXPECT_EQ(peek(bytes)->body(), "SELECT 1\0"s);
}

TEST(Framing, RefusesABadLengthBeforeItsBytesCome) {
  EXPECT_EQ(sqlstate_of([] { peek("Q\0\0\0\3"s); }), "08P01");
  EXPECT_EQ(sqlstate_of([] { peek("Q\x40\0\0\0"s); }), "08P01");
}

TEST(Bind, ReadsMixedFormatsAndRefusesEveryTruncation) {
  std::string bytes;
  Writer(bytes, 'B')
      .string("p")
      .string("s")
      .int16(2)
      .int16(0)
      .int16(1)
      .int16(2)
      .value("7")
      .value({})
      .int16(1)
      .int16(1);
  const auto body = peek(bytes)->body();
  Bind bind;
  bind.read(body);
  ASSERT_EQ(bind.values.size(), 2U);
  EXPECT_EQ(bind.values[0].bytes, "7");
  EXPECT_FALSE(bind.values[0].binary);
  EXPECT_FALSE(bind.values[1].bytes);
  EXPECT_TRUE(bind.values[1].binary);
  EXPECT_TRUE(is_binary(bind.result_formats, 5));
  for (std::size_t size = 0; size < body.size(); ++size) {
    EXPECT_EQ(sqlstate_of([&] { bind.read(body.substr(0, size)); }), "08P01");
  }
}

TEST(Tags, HaveTheirCountsReplaced) {
  EXPECT_EQ(tag_count("INSERT 0 12"), 12U);
  EXPECT_EQ(with_count("INSERT 0 12", 3), "INSERT 0 3");
  EXPECT_EQ(with_count("CREATE TABLE", 3), "CREATE TABLE");
}

TEST(Startup, ReadsOptionsInEverySpelling) {
  const auto startup = with_options(R"( -c Work_Mem=1MB  -cjit=off --search-path=a,\ b\\ )");
  EXPECT_EQ(startup.database, "ann");
  EXPECT_EQ(startup.settings,
            (Settings{{"work_mem", "1MB"}, {"jit", "off"}, {"search_path", "a, b\\"}}));
}

TEST(Startup, PrefersABareSettingToAnOption) {
  const auto startup = read_startup("user\0ann\0Jit\0on\0options\0-c jit=off\0\0"s);
  EXPECT_EQ(startup.settings, (Settings{{"jit", "on"}}));
}

TEST(Startup, RefusesWhatItCannotHonour) {
  EXPECT_EQ(sqlstate_of([] { with_options("-B 100"); }), "42601");
  EXPECT_EQ(sqlstate_of([] { with_options("-c"); }), "42601");
  EXPECT_EQ(sqlstate_of([] { read_startup("user\0ann\0replication\0database\0\0"s); }), "0A000");
  EXPECT_EQ(sqlstate_of([] { read_startup("\0"s); }), "28000");
}

}  // namespace
}  // namespace shoal::wire
