#include "types/number.h"

#include <algorithm>
#include <charconv>
#include <limits>
#include <utility>

#include "base/bytes.h"
#include "base/oids.h"

namespace shoal::types {
namespace {

using Integer = std::optional<std::int64_t>;

// Well inside numeric's own limits on digits and exponents, which vary by version.
constexpr int kMaxDigits = 999;

std::string_view trim(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

bool take(std::string_view& text, char c) {
  if (!text.starts_with(c)) return false;
  text.remove_prefix(1);
  return true;
}

// True if it is a minus.
bool take_sign(std::string_view& text) {
  return !take(text, '+') && take(text, '-');
}

std::string_view take_digits(std::string_view& text) {
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  text.remove_prefix(digits.size());
  return digits;
}

Integer with_sign(std::uint64_t magnitude, bool negative) {
  constexpr std::uint64_t kMax = std::numeric_limits<std::int64_t>::max();
  if (magnitude > (negative ? kMax + 1 : kMax)) return std::nullopt;
  return static_cast<std::int64_t>(negative ? 0 - magnitude : magnitude);
}

Integer parse_integer(std::string_view text) {
  const bool negative = take_sign(text);
  std::uint64_t magnitude = 0;
  const char* first = text.data();
  const char* last = first + text.size();
  const auto [end, error] = std::from_chars(first, last, magnitude);
  if (error != std::errc() || end != last) return std::nullopt;
  return with_sign(magnitude, negative);
}

// With a prefix for its base, or underscores before digits.
Integer parse_newer_integer(std::string_view text) {
  const bool negative = take_sign(text);
  if (text.starts_with('_')) return std::nullopt;
  int base = 10;
  if (text.size() > 2 && text[0] == '0') {
    const char letter = static_cast<char>(text[1] | 0x20);
    base = letter == 'x' ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 10;
    if (base != 10) text.remove_prefix(2);
  }
  std::uint64_t magnitude = 0;
  do {
    take(text, '_');
    unsigned digit = 0;
    if (text.empty() || std::from_chars(&text[0], &text[0] + 1, digit, base).ec != std::errc() ||
        magnitude > (std::numeric_limits<std::uint64_t>::max() - digit) / base) {
      return std::nullopt;
    }
    magnitude = magnitude * base + digit;
    text.remove_prefix(1);
  } while (!text.empty());
  return with_sign(magnitude, negative);
}

// The number whose decimal digits are digit(0) to digit(count - 1), with `point` of them before the
// decimal point.
Integer from_digits(int count, int point, bool negative, bool round, const auto& digit) {
  constexpr std::uint64_t kLimit = std::numeric_limits<std::int64_t>::max() / 10;
  std::uint64_t magnitude = 0;
  for (int i = 0; i < point; ++i) {
    if (magnitude > kLimit) return std::nullopt;
    magnitude = magnitude * 10 + (i < count ? digit(i) : 0);
  }
  if (round) {
    if (point >= 0 && point < count && digit(point) >= 5) ++magnitude;
  } else {
    for (int i = std::max(point, 0); i < count; ++i) {
      if (digit(i) != 0) return std::nullopt;
    }
  }
  return with_sign(magnitude, negative);
}

Integer parse_numeric(std::string_view text, bool round) {
  if (text.size() > kMaxDigits) return std::nullopt;
  const bool negative = take_sign(text);
  const std::string_view whole = take_digits(text);
  const std::string_view fraction = take(text, '.') ? take_digits(text) : "";
  const int count = static_cast<int>(whole.size() + fraction.size());
  Integer exponent = 0;
  if (!text.empty())
    exponent = take(text, 'e') || take(text, 'E') ? parse_integer(text) : Integer();
  if (count == 0 || !exponent || *exponent < -kMaxDigits || *exponent > kMaxDigits) {
    return std::nullopt;
  }
  const int point = static_cast<int>(std::ssize(whole) + *exponent);
  return from_digits(count, point, negative, round, [&](std::size_t i) {
    return (i < whole.size() ? whole[i] : fraction[i - whole.size()]) - '0';
  });
}

// Four 16-bit words (count, weight, sign, scale), then `count` groups of four decimal digits.
Integer decode_numeric(std::string_view bytes, bool round) {
  constexpr int kHeaderWords = 4;
  constexpr int kNegative = 0x4000;
  const auto word = [&](int i) -> int { return load_big<std::int16_t>(&bytes[2 * i]); };
  if (bytes.size() < 2 * kHeaderWords) return std::nullopt;
  const int groups = word(0);
  const int point = 4 * (word(1) + 1);
  const int sign = word(2);
  const int scale = word(3);
  if (std::ssize(bytes) != 2 * (kHeaderWords + groups) || (sign != 0 && sign != kNegative) ||
      scale < 0 || scale > kMaxDigits || point > kMaxDigits) {
    return std::nullopt;
  }
  const auto group = [&](int i) { return word(kHeaderWords + i); };
  for (int i = 0; i < groups; ++i) {
    if (group(i) < 0 || group(i) > 9999) return std::nullopt;
  }
  // The server drops digits past the scale.
  return from_digits(std::min(4 * groups, point + scale), point, sign != 0, round, [&](int i) {
    constexpr int kUnits[] = {1000, 100, 10, 1};
    return group(i / 4) / kUnits[i % 4] % 10;
  });
}

Integer decode_integer(std::string_view bytes, Oid type) {
  if (type == oid::kInt2 && bytes.size() == 2) return load_big<std::int16_t>(&bytes[0]);
  if (type == oid::kInt4 && bytes.size() == 4) return load_big<std::int32_t>(&bytes[0]);
  if (type == oid::kInt8 && bytes.size() == 8) return load_big<std::int64_t>(&bytes[0]);
  return std::nullopt;
}

}  // namespace

bool fits(std::int64_t number, Oid type) {
  return type == oid::kInt8 || (type == oid::kInt4 && std::in_range<std::int32_t>(number)) ||
         (type == oid::kInt2 && std::in_range<std::int16_t>(number));
}

Integer read_integer(std::string_view bytes, bool binary, Oid type, bool round) {
  if (type == oid::kNumeric) {
    return binary ? decode_numeric(bytes, round) : parse_numeric(trim(bytes), round);
  }
  if (binary) return decode_integer(bytes, type);
  Integer number = parse_integer(trim(bytes));
  if (!number) number = parse_newer_integer(trim(bytes));
  return number && fits(*number, type) ? number : std::nullopt;
}

}  // namespace shoal::types
