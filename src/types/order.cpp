#include "types/order.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/bytes.h"
#include "base/oids.h"

namespace shoal::types {
namespace {

template <typename T>
int three_way(T a, T b) {
  return static_cast<int>(a > b) - static_cast<int>(a < b);
}

int by_bytes(std::string_view a, std::string_view b) {
  return a.compare(b);
}

template <typename Integer>
int by_integer(std::string_view a, std::string_view b) {
  return three_way(load_big<Integer>(&a[0]), load_big<Integer>(&b[0]));
}

// NaN equals itself, and follows every number.
template <typename Float, typename Bits>
int by_float(std::string_view a, std::string_view b) {
  const auto x = std::bit_cast<Float>(load_big<Bits>(&a[0]));
  const auto y = std::bit_cast<Float>(load_big<Bits>(&b[0]));
  return std::isnan(x) || std::isnan(y) ? three_way(std::isnan(x), std::isnan(y)) : three_way(x, y);
}

// A count, a weight, a sign and a scale, then base-10,000 digits without zeros at either end.
struct Numeric {
  explicit Numeric(std::string_view bytes)
      : weight(load_big<std::int16_t>(&bytes[2])), digits(bytes.substr(8)) {
    // Negative infinity, negative, zero, positive, infinity, NaN.
    constexpr std::uint16_t kSigns[] = {0xF000, 0x4000, 0xFFFF, 0x0000, 0xD000, 0xC000};
    rank = std::ranges::find(kSigns, load_big<std::uint16_t>(&bytes[4])) - kSigns - 2;
    if (rank == 1 && digits.empty()) rank = 0;
  }

  std::ptrdiff_t rank;
  std::int16_t weight;
  std::string_view digits;
};

int by_numeric(std::string_view a, std::string_view b) {
  const Numeric x(a);
  const Numeric y(b);
  if (x.rank != y.rank || std::abs(x.rank) != 1) return three_way(x.rank, y.rank);
  const int size =
      x.weight != y.weight ? three_way(x.weight, y.weight) : three_way(x.digits, y.digits);
  return x.rank > 0 ? size : -size;
}

}  // namespace

Order order_of(Oid type, bool text_sorts_by_bytes) {
  constexpr Oid kBool = 16, kBytea = 17, kFloat4 = 700, kFloat8 = 701, kMoney = 790, kDate = 1082,
                kTime = 1083, kTimestamp = 1114, kTimestampTz = 1184;
  switch (type) {
    case oid::kInt2:
      return by_integer<std::int16_t>;
    case oid::kInt4:
    case kDate:
      return by_integer<std::int32_t>;
    case oid::kInt8:
    case kMoney:
    case kTime:
    case kTimestamp:
    case kTimestampTz:
      return by_integer<std::int64_t>;
    case kFloat4:
      return by_float<float, std::uint32_t>;
    case kFloat8:
      return by_float<double, std::uint64_t>;
    case oid::kNumeric:
      return by_numeric;
    case kBool:
    case kBytea:
    case oid::kUuid:
      return by_bytes;
    case oid::kText:
    case oid::kVarchar:
    case oid::kName:
      return text_sorts_by_bytes ? by_bytes : nullptr;
    default:
      return nullptr;
  }
}

}  // namespace shoal::types
