#include "planner/shared_write.h"

#include <algorithm>
#include <boost/container_hash/hash.hpp>
#include <charconv>

#include "base/oids.h"
#include "base/text.h"
#include "types/number.h"

namespace shoal::planner {
namespace {

constexpr std::size_t kLargestSharedValues = 8 * 1024;
constexpr std::size_t kLongestTimeText = 128;

// The greatest that the value's type holds, or 0 if that is no integer. An undeclared type is taken
// for int4, and the shard refuses what a smaller one cannot hold.
std::int64_t integer_limit(const Value& value) {
  if (value.type == oid::kInt2) return INT16_MAX;
  if (value.type == oid::kInt4 || value.type == 0) return INT32_MAX;
  return value.type == oid::kInt8 ? INT64_MAX : 0;
}

std::optional<std::int64_t> read_integer(const Value& value) {
  if (!value.bytes || integer_limit(value) == 0) return std::nullopt;
  const std::string_view bytes = *value.bytes;
  if (value.binary) return types::read_integer(bytes, true, value.type, /*round=*/false);
  std::int64_t number = 0;
  const char* const end = std::to_address(bytes.end());
  const auto [stop, error] = std::from_chars(std::to_address(bytes.begin()), end, number);
  return error == std::errc() && stop == end ? std::optional(number) : std::nullopt;
}

// As a time, or in a range or an array of times, that word reads the transaction's clock.
bool may_say_now(const Value& value) {
  if (value.binary || !value.bytes || value.bytes->size() > kLongestTimeText) return false;
  return value.bytes->find_first_of("wW") != std::string_view::npos &&
         lowercase(*value.bytes).find("now") != std::string::npos;
}

// The router translates those, and fails on a malformed one.
bool may_hold_oids(const Value& value) {
  return value.binary && (value.type >= oid::kFirstUserOid || value.type == oid::kRecord ||
                          value.type == oid::kRecordArray);
}

}  // namespace

Value SharedWrite::Operand::value(Values parameters) const {
  return parameter ? parameters[*parameter] : Value{literal, false, type};
}

std::uint64_t SharedWrite::row_hash(Values parameters) const {
  if (key.empty()) return 0;
  std::size_t hash = table;
  for (const Operand& operand : key) {
    const Value value = operand.value(parameters);
    if (const auto number = read_integer(value)) {
      boost::hash_combine(hash, *number);
    } else {
      boost::hash_combine(hash, value.bytes.value_or(""));
    }
  }
  return hash;
}

bool SharedWrite::admits(Values parameters) const {
  std::size_t size = 0;
  for (const Value& value : parameters) {
    if (may_say_now(value) || may_hold_oids(value)) return false;
    size += value.bytes.value_or("").size();
  }
  return parameters.size() == parameter_count && size <= kLargestSharedValues;
}

Total::Total(const SharedWrite& write, Values first)
    : write_(write), first_(first), sums_(addends_of(first)) {}

std::optional<Total::Addends> Total::addends_of(Values parameters) const {
  if (!write_.sum) return std::nullopt;
  for (const SharedWrite::Operand& fallback : write_.sum->fallbacks) {
    // The steps must start from a value that the column could hold, whichever integer it is.
    const auto start = read_integer(fallback.value(parameters));
    if (!start || *start > INT16_MAX || *start < -INT16_MAX) return std::nullopt;
  }
  Addends addends;
  for (const SharedWrite::Operand& operand : write_.sum->addends) {
    const auto addend = read_integer(operand.value(parameters));
    if (!addend) return std::nullopt;
    addends.push_back(*addend);
  }
  return addends;
}

bool Total::differs_only_in_addends(Values next) const {
  const auto& addends = write_.sum->addends;
  for (std::size_t i = 0; i < next.size(); ++i) {
    if (next[i].type != first_[i].type) return false;
    if (next[i].bytes == first_[i].bytes && next[i].binary == first_[i].binary) continue;
    if (std::ranges::count(addends, std::optional(i), &SharedWrite::Operand::parameter) == 0)
      return false;
  }
  return true;
}

bool Total::add(Values next) {
  if (!sums_ || !differs_only_in_addends(next)) return false;
  auto sums = addends_of(next);
  if (!sums) return false;
  for (std::size_t i = 0; i < sums->size(); ++i) {
    const std::int64_t before = (*sums_)[i];
    std::int64_t& sum = (*sums)[i];
    const std::int64_t limit = integer_limit(write_.sum->addends[i].value(next));
    if ((before < 0 && sum > 0) || (before > 0 && sum < 0) ||
        __builtin_add_overflow(before, sum, &sum) || sum > limit || sum < -limit) {
      return false;
    }
  }
  sums_ = std::move(sums);
  return true;
}

std::vector<Value> Total::parameters() {
  std::vector<Value> values(first_.begin(), first_.end());
  texts_.clear();
  for (const std::int64_t sum : sums_.value_or(Addends())) texts_.push_back(std::to_string(sum));
  for (std::size_t i = 0; i < texts_.size(); ++i) {
    const auto parameter = write_.sum->addends[i].parameter;
    (parameter ? values[*parameter] : values.emplace_back()) = {texts_[i]};
  }
  return values;
}

}  // namespace shoal::planner
