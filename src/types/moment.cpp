#include "types/moment.h"

#include <algorithm>
#include <limits>

#include "base/bytes.h"
#include "base/oids.h"
#include "base/text.h"

namespace shoal::types {
namespace {

constexpr std::int64_t kSecond = 1'000'000;
constexpr std::int64_t kHour = 3600 * kSecond;
constexpr std::int64_t kDay = 24 * kHour;
// Leaves room to widen a count of microseconds. Every timestamp has fewer.
constexpr std::int64_t kMostDays = std::numeric_limits<std::int64_t>::max() / kDay - 20;

// A value as it was written, or sent.
struct Reading {
  int infinity = 0;  // Its sign.
  std::int64_t day = 0;
  std::int64_t time = 0;
  bool has_time = false;
  bool is_cut_short = false;  // It had digits past the microseconds.
  std::optional<std::int64_t> offset;
};

std::int64_t floor_divide(std::int64_t number, std::int64_t unit) {
  return number / unit - (number % unit < 0 ? 1 : 0);
}

// Counts from March, so that a leap day ends its year.
std::int64_t days_from_2000(std::int64_t year, std::int64_t month, std::int64_t day) {
  const std::int64_t years = year - 2000 - (month <= 2 ? 1 : 0);
  const std::int64_t leap_days =
      floor_divide(years, 4) - floor_divide(years, 100) + floor_divide(years, 400);
  return 365 * years + leap_days + (153 * ((month + 9) % 12) + 2) / 5 + day + 59;
}

// Lets some bad dates through, such as 30 February. Whichever shard gets one rejects it.
class IsoReader {
 public:
  explicit IsoReader(std::string_view text) : rest_(text) {}

  std::optional<Reading> read() {
    if (rest_ == "infinity" || rest_ == "-infinity")
      return Reading{.infinity = rest_.starts_with('-') ? -1 : 1};
    const bool is_bc = rest_.ends_with(" BC");
    if (is_bc) rest_.remove_suffix(3);
    const std::int64_t year = number(4, 7);
    const std::int64_t month = after('-', 12);
    const std::int64_t day = after('-', 31);
    reading_.day = days_from_2000(is_bc ? 1 - year : year, month, day);
    if (take(" ") || take("T")) read_time();
    return is_good_ && rest_.empty() ? std::optional(reading_) : std::nullopt;
  }

 private:
  bool take(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  bool has_digit() const { return !rest_.empty() && rest_[0] >= '0' && rest_[0] <= '9'; }

  std::int64_t number(std::size_t fewest_digits, std::size_t most_digits) {
    std::int64_t value = 0;
    std::size_t digits = 0;
    for (; digits < most_digits && has_digit(); ++digits, rest_.remove_prefix(1))
      value = 10 * value + (rest_[0] - '0');
    is_good_ &= digits >= fewest_digits;
    return value;
  }

  std::int64_t two_digits(std::int64_t most) {
    const std::int64_t value = number(2, 2);
    is_good_ &= value <= most;
    return value;
  }

  std::int64_t after(char separator, std::int64_t most) {
    is_good_ &= take({&separator, 1});
    return two_digits(most);
  }

  void read_time() {
    reading_.has_time = true;
    reading_.time = two_digits(23) * kHour;
    reading_.time += after(':', 59) * 60 * kSecond;
    if (take(":")) {
      reading_.time += two_digits(59) * kSecond;
      if (take(".")) read_fraction();
    }
    take(" ");
    const bool is_west = rest_.starts_with('-');
    if (take("+") || take("-")) {
      std::int64_t seconds = two_digits(15) * 3600;
      const bool has_colon = take(":");
      if (has_colon || has_digit()) seconds += two_digits(59) * 60;
      if (has_colon && take(":")) seconds += two_digits(59);
      reading_.offset = (is_west ? -seconds : seconds) * kSecond;
    } else if (take("Z") || take("UTC")) {
      reading_.offset = 0;
    }
  }

  void read_fraction() {
    for (std::int64_t unit = kSecond / 10; has_digit(); unit /= 10) {
      const std::int64_t digit = number(1, 1);
      reading_.time += digit * unit;
      reading_.is_cut_short |= unit == 0 && digit != 0;
    }
  }

  std::string_view rest_;
  Reading reading_;
  bool is_good_ = true;
};

template <typename Integer>
int infinity_of(Integer number) {
  if (number == std::numeric_limits<Integer>::min()) return -1;
  return number == std::numeric_limits<Integer>::max() ? 1 : 0;
}

std::optional<Reading> decode_moment(std::string_view bytes, Oid type) {
  if (type == oid::kDate && bytes.size() == sizeof(std::int32_t)) {
    const auto day = load_big<std::int32_t>(&bytes[0]);
    return Reading{infinity_of(day), day};
  }
  if (type == oid::kDate || bytes.size() != sizeof(std::int64_t)) return std::nullopt;
  const auto count = load_big<std::int64_t>(&bytes[0]);
  return Reading{.infinity = infinity_of(count),
                 .day = floor_divide(count, kDay),
                 .time = (count % kDay + kDay) % kDay,
                 .offset = 0};
}

// Halves go away from 2000.
std::int64_t round_to(std::int64_t count, int precision) {
  std::int64_t unit = kSecond;
  for (int digit = 0; digit < precision; ++digit) unit /= 10;
  const std::int64_t size = (std::abs(count) + unit / 2) / unit * unit;
  return count < 0 ? -size : size;
}

template <typename Integer>
Interval endless(int sign) {
  const Integer end =
      sign < 0 ? std::numeric_limits<Integer>::min() : std::numeric_limits<Integer>::max();
  return {end, end};
}

}  // namespace

std::optional<Interval> read_moment(const Value& value, const KeyType& key, KeyUse use,
                                    const Encodings& encodings, bool is_loose) {
  const Oid type = value.type;
  if (!value.bytes || (type != oid::kDate && type != oid::kTimestamp && type != oid::kTimestamptz))
    return std::nullopt;
  const auto reading =
      value.binary ? decode_moment(*value.bytes, type) : IsoReader(*value.bytes).read();
  if (!reading) return std::nullopt;
  const bool counts_days = key.family == KeyFamily::date;
  if (reading->infinity != 0) {
    return counts_days ? endless<std::int32_t>(reading->infinity)
                       : endless<std::int64_t>(reading->infinity);
  }
  if (counts_days && type == oid::kDate && !is_loose) return Interval{reading->day, reading->day};
  if (std::abs(reading->day) > kMostDays) return std::nullopt;

  const bool is_zoned = type == oid::kTimestamptz;
  const std::int64_t count = reading->day * kDay + (type == oid::kDate ? 0 : reading->time) -
                             (is_zoned ? reading->offset.value_or(0) : 0);
  const int zones_crossed =
      (is_zoned && !reading->offset ? 1 : 0) +
      (is_zoned != (key.family == KeyFamily::timestamptz) || is_loose ? 1 : 0);
  // As another type, the text would lose or gain its time of day and its offset.
  const std::int64_t doubt = zones_crossed * kHour * encodings.widest_offset +
                             (is_loose && reading->has_time ? 2 * kDay : 0);
  const Interval span{count - doubt, count + doubt + (reading->is_cut_short ? 1 : 0)};
  if (counts_days) {
    return Interval{floor_divide(span.low, kDay),
                    floor_divide(span.high + (use == KeyUse::store ? 0 : kDay - 1), kDay)};
  }
  if (use == KeyUse::compare || key.precision < 0) return span;
  return Interval{round_to(span.low, key.precision), round_to(span.high, key.precision)};
}

int widest_offset(std::string_view time_zone) {
  constexpr std::string_view kUniversal[] = {"utc", "gmt", "etc/utc", "etc/gmt"};
  constexpr int kOfAnyPlace = 16;
  if (std::ranges::count(kUniversal, lowercase(time_zone)) > 0) return 0;
  const bool is_place =
      !time_zone.empty() && time_zone.find_first_of("0123456789") == time_zone.npos;
  return is_place ? kOfAnyPlace : Encodings{}.widest_offset;
}

}  // namespace shoal::types
