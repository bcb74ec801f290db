#include "types/order.h"

#include <gtest/gtest.h>

#include <bit>
#include <limits>

#include "base/bytes.h"
#include "base/oids.h"

namespace shoal::types {
namespace {

std::string words(std::initializer_list<int> values) {
  std::string bytes;
  for (const int value : values) append_big(bytes, static_cast<std::uint16_t>(value));
  return bytes;
}

void expect_ascending(Oid type, const std::vector<std::string>& values) {
  const Order order = order_of(type, false);
  for (std::size_t i = 0; i < values.size(); ++i) {
    for (std::size_t j = 0; j < values.size(); ++j) {
      EXPECT_EQ(order(values[i], values[j]) <=> 0, i <=> j) << i << " and " << j;
    }
  }
}

TEST(Order, Numerics) {
  // -Infinity, -10000, -1.5, -1, 0, 0.0001, 1, 1.5, 9999, 10000, Infinity, NaN.
  expect_ascending(
      oid::kNumeric,
      {words({0, 0, 0xF000, 0}), words({1, 1, 0x4000, 0, 1}), words({2, 0, 0x4000, 1, 1, 5000}),
       words({1, 0, 0x4000, 0, 1}), words({0, 0, 0, 0}), words({1, -1, 0, 4, 1}),
       words({1, 0, 0, 0, 1}), words({2, 0, 0, 1, 1, 5000}), words({1, 0, 0, 0, 9999}),
       words({1, 1, 0, 0, 1}), words({0, 0, 0xD000, 0}), words({0, 0, 0xC000, 0})});
  EXPECT_EQ(order_of(oid::kNumeric, false)(words({1, 0, 0, 0, 1}), words({1, 0, 0, 2, 1})), 0);
}

TEST(Order, Floats) {
  constexpr Oid kFloat8 = 701;
  const auto bytes = [](double value) {
    std::string result;
    append_big(result, std::bit_cast<std::uint64_t>(value));
    return result;
  };
  using Limits = std::numeric_limits<double>;
  expect_ascending(kFloat8, {bytes(-Limits::infinity()), bytes(-2), bytes(-1), bytes(0), bytes(1),
                             bytes(Limits::infinity()), bytes(-Limits::quiet_NaN())});
  EXPECT_EQ(order_of(kFloat8, false)(bytes(-0.0), bytes(0.0)), 0);
}

TEST(Order, TextOnlyUnderTheCCollation) {
  EXPECT_EQ(order_of(oid::kText, false), nullptr);
  EXPECT_LT(order_of(oid::kText, true)("z", "é"), 0);
}

}  // namespace
}  // namespace shoal::types
