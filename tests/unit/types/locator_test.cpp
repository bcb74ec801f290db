#include "types/locator.h"

#include <gtest/gtest.h>

#include <algorithm>

#include "base/bytes.h"
#include "base/oids.h"
#include "types/moment.h"

namespace shoal::types {
namespace {

std::optional<Estimate> estimate(const Value& value, Oid key, std::string_view zone = "UTC",
                                 bool is_loose = false) {
  return locate_key(value, key_type_of(key), KeyUse::compare,
                    {.widest_offset = widest_offset(zone)}, is_loose);
}

std::string located(const Value& value, Oid key) {
  const Estimate both = estimate(value, key).value();
  EXPECT_EQ(both.low, both.high) << value.bytes.value_or("NULL");
  return both.low;
}

void expect_in_order(Oid key, std::initializer_list<std::string_view> texts) {
  std::string last = located({}, key);
  for (const std::string_view text : texts) {
    const std::string locator = located({text}, key);
    EXPECT_LT(last + kPastAll, locator) << text;
    last = locator;
  }
}

void expect_between(const std::optional<Estimate>& actual, Oid key, std::string_view low,
                    std::string_view high) {
  EXPECT_EQ(actual.value().low, located({low}, key));
  EXPECT_EQ(actual.value().high, located({high}, key));
}

TEST(Locator, KeepsOrder) {
  expect_in_order(oid::kInt8,
                  {"-9223372036854775808", "-256", "-1", "0", "255", "256", "9223372036854775807"});
  expect_in_order(oid::kText, {"", "\x01", "A", "a", "a\x01", "ab", "é"});
  expect_in_order(oid::kDate, {"-infinity", "4713-01-01 BC", "0001-12-31 BC", "0001-01-01",
                               "1999-12-31", "2000-01-01", "5874897-12-31", "infinity"});
  expect_in_order(oid::kTimestamptz, {"-infinity", "1999-12-31 23:59:59.999999", "2000-01-01",
                                      "2000-01-01 02:00+01", "2000-01-01T00:00-02:30", "infinity"});
}

TEST(Locator, CountsFrom2000) {
  std::string day;
  append_big(day, std::int32_t{8825});
  EXPECT_EQ(located({day, true}, oid::kDate), located({"2024-02-29"}, oid::kDate));
  EXPECT_EQ(located({day, true, oid::kDate}, oid::kTimestamp),
            located({"2024-02-29 00:00+05"}, oid::kTimestamp));
}

TEST(Locator, LeavesOtherSpellingsToAServer) {
  for (const std::string_view text :
       {"now", "01/02/2024", "24-01-02", "2024-1-2", "2024-01-02 24:00", "2024-01-02 10:00 PM",
        "2024-01-02 10:00 EST", "2024-01-02 10:00:60", "2024-01-02 10:00+123", "2024-01-02 ", ""}) {
    EXPECT_FALSE(estimate({text}, oid::kTimestamptz)) << text;
  }
  EXPECT_FALSE(estimate({"2024-01-02", false, oid::kText}, oid::kDate));
  EXPECT_FALSE(estimate({"1.5", false, 701}, oid::kInt8));
}

TEST(Locator, AllowsForWhatItCannotKnow) {
  expect_between(estimate({"2024-01-02"}, oid::kTimestamptz, "Asia/Tokyo"), oid::kTimestamptz,
                 "2024-01-01 08:00", "2024-01-02 16:00");
  expect_between(estimate({"2024-01-02 00:00Z"}, oid::kTimestamptz, "Asia/Tokyo"),
                 oid::kTimestamptz, "2024-01-02", "2024-01-02");
  expect_between(estimate({"2024-01-10"}, oid::kTimestamptz, "<+100>-100"), oid::kTimestamptz,
                 "2024-01-02 22:00", "2024-01-17 02:00");
  expect_between(estimate({"2024-01-02 10:00", false, oid::kTimestamp}, oid::kDate), oid::kDate,
                 "2024-01-02", "2024-01-03");
  expect_between(estimate({"2024-01-04 10:00"}, oid::kTimestamp, "UTC", true), oid::kTimestamp,
                 "2024-01-02 10:00", "2024-01-06 10:00");
  expect_between(estimate({"2.5", false, oid::kNumeric}, oid::kInt4), oid::kInt4, "2", "4");
}

TEST(Locator, RoundsAsItStores) {
  const KeyType seconds = key_type_of(oid::kTimestamp, 0);
  expect_between(locate_key({"2024-01-01 23:59:59.5"}, seconds, KeyUse::store, {}), oid::kTimestamp,
                 "2024-01-02", "2024-01-02");
  expect_between(locate_key({"1999-01-01 23:59:59.5"}, seconds, KeyUse::store, {}), oid::kTimestamp,
                 "1999-01-01 23:59:59", "1999-01-01 23:59:59");
}

}  // namespace
}  // namespace shoal::types
