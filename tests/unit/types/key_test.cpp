#include "types/key.h"

#include <gtest/gtest.h>

#include "base/bytes.h"
#include "base/oids.h"

namespace shoal::types {
namespace {

using namespace oid;
using Hash = std::optional<std::uint64_t>;
using Hashes = std::vector<std::uint64_t>;

constexpr KeyType kSmallKey{KeyFamily::integer, kInt2};
constexpr KeyType kBigKey{KeyFamily::integer, kInt8};
constexpr KeyType kTextKey{KeyFamily::text, kText};
constexpr KeyType kShortKey{KeyFamily::text, kVarchar, 2};
constexpr KeyType kUuidKey{KeyFamily::uuid, kUuid};

Hash compared(const Value& value, const KeyType& key) {
  return hash_key(value, key, KeyUse::compare, {});
}

Hash stored(const Value& value, const KeyType& key) {
  return hash_key(value, key, KeyUse::store, {});
}

std::uint64_t number(std::int64_t value) {
  return compared({std::to_string(value)}, kBigKey).value();
}

std::uint64_t text(std::string_view value) {
  return compared({value}, kTextKey).value();
}

template <typename T>
std::string words(std::initializer_list<T> values) {
  std::string bytes;
  for (const T value : values) append_big(bytes, value);
  return bytes;
}

TEST(Key, WideIntegersHashAsHashint8extendedDoes) {
  EXPECT_EQ(static_cast<std::int64_t>(number(INT64_MIN)), -9109110466470504941);
  EXPECT_EQ(static_cast<std::int64_t>(number(5000000000)), -5263616605311196344);
}

TEST(Key, AnIntegerHashesAlikeInEveryForm) {
  EXPECT_EQ(compared({" \t-007\n"}, kSmallKey), number(-7));
  EXPECT_EQ(compared({"+7", false, kUnknown}, kBigKey), number(7));
  EXPECT_EQ(compared({words<std::int16_t>({-7}), true, kInt2}, kBigKey), number(-7));
  EXPECT_EQ(compared({words<std::int32_t>({-7}), true, kInt4}, kBigKey), number(-7));
  EXPECT_EQ(compared({words<std::int64_t>({-7}), true}, kBigKey), number(-7));
  for (const char* numeric : {"-70", "-70.00", "-7e1", "-.7E+2", "-700e-1", " -70. "}) {
    EXPECT_EQ(compared({numeric, false, kNumeric}, kBigKey), number(-70)) << numeric;
  }
}

TEST(Key, IntegersInTheSpellingsOfNewerServers) {
  for (const char* text : {"-7_0", "-0x46", " -0X_4_6 ", "-0o106", "-0b100_0110", "-0_70"}) {
    EXPECT_EQ(compared({text}, kBigKey), number(-70)) << text;
  }
}

TEST(Key, DoubtfulIntegersAreLeftToAServer) {
  for (const char* bad : {"", "-", "+-1", "1 2", "1.0", "0x", "0x_", "0x-1", "0b2", "_1", "1_",
                          "1__0", "9223372036854775808", "0x1_0000_0000_0000_0000"}) {
    EXPECT_EQ(compared({bad}, kBigKey), std::nullopt) << bad;
  }
  for (const char* bad : {"NaN", "Infinity", ".", "1e", "1e 1", "1e99999", "1e19", "1.5"}) {
    EXPECT_EQ(compared({bad, false, kNumeric}, kBigKey), std::nullopt) << bad;
  }
  constexpr Oid kFloat8 = 701;
  EXPECT_EQ(compared({"1", false, kFloat8}, kBigKey), std::nullopt);
  EXPECT_EQ(compared({"1", false, kText}, kBigKey), std::nullopt);
  EXPECT_EQ(compared({words<std::int32_t>({1}), true}, kBigKey), std::nullopt);
}

TEST(Key, StoringRoundsAndChecksTheRange) {
  EXPECT_EQ(stored({"2.5", false, kNumeric}, kBigKey), number(3));
  EXPECT_EQ(stored({"-2.5", false, kNumeric}, kBigKey), number(-3));
  EXPECT_EQ(stored({"5e-2", false, kNumeric}, kBigKey), number(0));
  EXPECT_EQ(stored({"32767.5", false, kNumeric}, kSmallKey), std::nullopt);
  EXPECT_EQ(stored({"40000", false, kInt4}, kSmallKey), std::nullopt);
  EXPECT_EQ(compared({"40000", false, kInt4}, kSmallKey), number(40000));
  EXPECT_EQ(compared({"40000"}, kSmallKey), std::nullopt);
}

TEST(Key, ReadsBinaryNumerics) {
  const auto numeric = [](std::initializer_list<std::int16_t> values) {
    return stored({words(values), true, kNumeric}, kBigKey);
  };
  EXPECT_EQ(numeric({0, 0, 0, 0}), number(0));
  EXPECT_EQ(numeric({1, 2, 0x4000, 0, 12}), number(-1200000000));
  EXPECT_EQ(numeric({2, 0, 0, 1, 1, 5000}), number(2));
  EXPECT_EQ(numeric({2, 0, 0, 0, 1, 5000}), number(1));  // The scale hides the fraction.
  EXPECT_EQ(numeric({0, 0, -0x4000, 0}), std::nullopt);  // NaN.
  EXPECT_EQ(numeric({1, 0, 0, 0, 10000}), std::nullopt);
  EXPECT_EQ(numeric({2, 0, 0, 0, 1}), std::nullopt);
  EXPECT_EQ(numeric({1}), std::nullopt);
}

TEST(Key, HashesTextAsItIsStored) {
  EXPECT_EQ(compared({"a", true, kName}, kTextKey), text("a"));
  EXPECT_EQ(stored({"é日  "}, kShortKey), text("é日"));
  EXPECT_EQ(stored({"é  "}, kShortKey), text("é "));
  EXPECT_EQ(compared({"ab "}, kShortKey), text("ab "));
  EXPECT_EQ(stored({"abc"}, kShortKey), std::nullopt);
  for (const bool binary : {false, true}) {
    EXPECT_EQ(hash_key({"\xe9", binary}, kTextKey, KeyUse::store, {"LATIN1", "UTF8"}), text("é"));
  }
}

TEST(Key, DoubtfulTextIsLeftToAServer) {
  constexpr Oid kBpchar = 1042;
  EXPECT_EQ(compared({"a ", false, kBpchar}, kTextKey), std::nullopt);
  EXPECT_EQ(compared({"\xe9"}, kTextKey), std::nullopt);
  EXPECT_EQ(compared({std::string_view("a\0", 2), true}, kTextKey), std::nullopt);
  EXPECT_EQ(compared({std::string(64, 'a'), false, kName}, kTextKey), std::nullopt);
}

TEST(Key, ReadsEverySpellingOfAUuid) {
  const Hash expected = compared({"JKLMNOjklmno0123", true}, kUuidKey);
  ASSERT_TRUE(expected);
  for (const char* good :
       {"4a4b4c4d-4e4f-6a6b-6c6d-6e6f30313233", "4A4B4C4D4E4F6A6B6C6D6E6F30313233",
        "{4a4b-4c4d-4e4f-6a6b-6c6d-6e6f-3031-3233}"}) {
    EXPECT_EQ(compared({good}, kUuidKey), expected) << good;
  }
  for (const char* bad :
       {"", "{", "4a-4b4c4d4e4f6a6b6c6d6e6f30313233", "4a4b4c4d4e4f6a6b6c6d6e6f30313233-",
        "{4a4b4c4d4e4f6a6b6c6d6e6f30313233", " 4a4b4c4d4e4f6a6b6c6d6e6f30313233",
        "4g4b4c4d4e4f6a6b6c6d6e6f30313233"}) {
    EXPECT_EQ(compared({bad}, kUuidKey), std::nullopt) << bad;
  }
  EXPECT_EQ(compared({"short", true}, kUuidKey), std::nullopt);
}

TEST(KeyArray, ReadsText) {
  const Hashes one_two{number(1), number(2)};
  EXPECT_EQ(hash_key_array({" { 1 , NULL,\"2\" } "}, kBigKey, {}), one_two);
  EXPECT_EQ(hash_key_array({"{{1,null},{2.0,null}}", false, kNumericArray}, kBigKey, {}), one_two);
  EXPECT_EQ(hash_key_array({"{}"}, kBigKey, {}), Hashes());
  EXPECT_EQ(hash_key_array({}, kBigKey, {}), Hashes());
  EXPECT_EQ(hash_key_array({R"({a b ,"c,\"}",d\ ,"",null})"}, kTextKey, {}),
            (Hashes{text("a b"), text("c,\"}"), text("d "), text(""), text("null")}));
  // The second byte of this character is a backslash.
  EXPECT_EQ(hash_key_array({"{\x95\x5c,a}"}, kTextKey, {"SJIS", "UTF8"}),
            (Hashes{text("表"), text("a")}));
}

TEST(KeyArray, LeavesDoubtfulTextToAServer) {
  for (const char* bad : {"", "a", "{a", "{a,}", "{a}b", "{\"a}", "{a\"b\"}", "{a\\", "{{a},b}",
                          "{a,{b}}", "{{a},{b,c}}", "{{}}", "[1:1]={a}", "{{{{{{{a}}}}}}}"}) {
    EXPECT_EQ(hash_key_array({bad}, kTextKey, {}), std::nullopt) << bad;
  }
  EXPECT_EQ(hash_key_array({"{1}", false, kInt8}, kBigKey, {}), std::nullopt);
}

TEST(KeyArray, ReadsBinary) {
  const std::string array = words<std::int32_t>({1, 1, kInt4, 3, 1, 4, 7, -1, 4, 8});
  EXPECT_EQ(hash_key_array({array, true}, kBigKey, {}), (Hashes{number(7), number(8)}));
  EXPECT_EQ(hash_key_array({words<std::int32_t>({0, 0, kInt8}), true}, kBigKey, {}), Hashes());
  EXPECT_EQ(hash_key_array({array, true, kInt8Array}, kBigKey, {}), std::nullopt);
  EXPECT_EQ(hash_key_array({array + 'x', true}, kBigKey, {}), std::nullopt);
  for (std::size_t size = 0; size < array.size(); ++size) {
    EXPECT_EQ(hash_key_array({array.substr(0, size), true}, kBigKey, {}), std::nullopt) << size;
  }
}

}  // namespace
}  // namespace shoal::types
