#include "types/locator.h"

#include <limits>

#include "base/bytes.h"
#include "types/key_bytes.h"
#include "types/moment.h"
#include "types/number.h"

namespace shoal::types {
namespace {

constexpr char kNegativeTag = 1;
constexpr char kOtherTag = 2;

template <typename Integer>
std::string locate_number(std::int64_t number) {
  std::string locator(1, number < 0 ? kNegativeTag : kOtherTag);
  append_big(locator, static_cast<Integer>(number));
  return locator;
}

std::optional<Interval> read_whole_numbers(const Value& value, std::string_view bytes, KeyUse use) {
  if (const auto exact = read_integer(bytes, value.binary, value.type, use == KeyUse::store))
    return Interval{*exact, *exact};
  const auto nearest = read_integer(bytes, value.binary, value.type, true);
  using Limits = std::numeric_limits<std::int64_t>;
  if (!nearest || *nearest == Limits::min() || *nearest == Limits::max()) return std::nullopt;
  return Interval{*nearest - 1, *nearest + 1};
}

Estimate exactly(const std::string& locator) {
  return {locator, locator};
}

}  // namespace

std::optional<Estimate> locate_key(const Value& value, const KeyType& key, KeyUse use,
                                   const Encodings& encodings, bool is_loose) {
  if (!value.bytes) return exactly(std::string(kNullLocator));
  const Value typed{value.bytes, value.binary, type_as_key(value, key)};
  if (key.family == KeyFamily::text || key.family == KeyFamily::uuid) {
    KeyBytes reader;
    const auto bytes = reader.read(typed, key, use, encodings);
    if (!bytes) return std::nullopt;
    std::string locator = kOtherTag + std::string(*bytes);
    if (key.family == KeyFamily::text) locator += '\0';
    return exactly(locator);
  }
  const auto numbers = key.family == KeyFamily::integer
                           ? read_whole_numbers(typed, *value.bytes, use)
                           : read_moment(typed, key, use, encodings, is_loose);
  if (!numbers) return std::nullopt;
  const auto locate =
      key.family == KeyFamily::date ? locate_number<std::int32_t> : locate_number<std::int64_t>;
  return Estimate{locate(numbers->low), locate(numbers->high)};
}

}  // namespace shoal::types
