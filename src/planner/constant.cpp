#include "planner/constant.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/bytes.h"
#include "base/oids.h"
#include "sql/shape.h"
#include "types/number.h"

namespace shoal::planner {
namespace {

using sql::ExprKind;
using types::KeyFamily;

// A longer BETWEEN reaches every shard anyway.
constexpr std::uint64_t kMaxRange = 64;

struct KnownType {
  std::string_view name;
  Oid type;
  Oid array;
};

constexpr std::array<KnownType, 10> kKnownTypes{{
    {"int2", oid::kInt2, oid::kInt2Array},
    {"int4", oid::kInt4, oid::kInt4Array},
    {"int8", oid::kInt8, oid::kInt8Array},
    {"numeric", oid::kNumeric, oid::kNumericArray},
    {"text", oid::kText, oid::kTextArray},
    {"varchar", oid::kVarchar, oid::kVarcharArray},
    {"uuid", oid::kUuid, oid::kUuidArray},
    {"date", oid::kDate, oid::kDateArray},
    {"timestamp", oid::kTimestamp, oid::kTimestampArray},
    {"timestamptz", oid::kTimestamptz, oid::kTimestamptzArray},
}};

const KnownType* known_type(Oid type) {
  const auto* found = std::ranges::find_if(kKnownTypes, [type](const KnownType& known) {
    return known.type == type || known.array == type;
  });
  return found == kKnownTypes.end() ? nullptr : found;
}

bool same_family(Oid a, Oid b) {
  return known_type(a) != nullptr && known_type(b) != nullptr &&
         family_of(known_type(a)->type) == family_of(known_type(b)->type);
}

// Whether the cast yields an equal value, or an error.
bool cast_preserves(Oid from, Oid to) {
  return same_family(from, to) || (to == oid::kNumeric && family_of(from) == KeyFamily::integer);
}

// A value with room for its bytes, if they had to be computed.
class Evaluated {
 public:
  // Returns false where only a server can tell.
  bool evaluate(const Constant& constant, Values parameters) {
    if (constant.source == Constant::Source::literal) {
      value_ = {constant.text, false, constant.type};
    } else if (constant.source == Constant::Source::parameter &&
               constant.parameter < parameters.size()) {
      value_ = parameters[constant.parameter];
    } else {
      return constant.source == Constant::Source::null;
    }
    if (!value_.bytes) return true;
    if (constant.cast != 0 && !convert(constant)) return false;
    if (!constant.negated) return true;
    const std::optional<std::int64_t> number = integer(false);
    if (!number || *number == std::numeric_limits<std::int64_t>::min()) return false;
    set(-*number);
    return true;
  }

  void set(std::int64_t number) {
    store_big(bytes_.data(), number);
    value_ = {std::string_view(bytes_.data(), bytes_.size()), true, oid::kInt8};
  }

  std::optional<std::int64_t> integer(bool round) const {
    if (!value_.bytes) return std::nullopt;
    const Oid type = value_.type == 0 ? oid::kInt8 : value_.type;
    return types::read_integer(*value_.bytes, value_.binary, type, round);
  }

  const Value& value() const { return value_; }

 private:
  bool convert(const Constant& constant) {
    if (value_.bytes->size() > static_cast<std::size_t>(constant.cast_length)) return false;
    if (value_.type == 0 || value_.type == oid::kUnknown) value_.type = constant.cast;
    if (cast_preserves(value_.type, constant.cast)) return true;
    if (constant.is_array) return false;
    if (family_of(value_.type) == KeyFamily::text) {
      value_ = {value_.bytes, false, constant.cast};
      return true;
    }
    const std::optional<std::int64_t> number = integer(true);
    if (!number || family_of(constant.cast) != KeyFamily::integer) return false;
    set(*number);
    return true;
  }

  Value value_;
  std::array<char, sizeof(std::int64_t)> bytes_{};
};

}  // namespace

std::optional<std::int64_t> to_count(const Constant& constant, Values parameters,
                                     std::int64_t otherwise) {
  Evaluated evaluated;
  if (!evaluated.evaluate(constant, parameters)) return std::nullopt;
  if (!evaluated.value().bytes) return otherwise;
  const std::optional<std::int64_t> count = evaluated.integer(false);
  return count >= 0 ? count : std::nullopt;
}

Oid number_type(std::string_view number) {
  constexpr std::array kTypes{oid::kInt4, oid::kInt8, oid::kNumeric};
  return kTypes[static_cast<std::size_t>(sql::type_of_number(number))];
}

Oid cast_type(const sql::Expr& cast) {
  const auto* known = std::ranges::find(kKnownTypes, cast.text, &KnownType::name);
  return known == kKnownTypes.end() || !cast.may_be_builtin() ? 0 : known->type;
}

void apply_cast(const sql::Expr& cast, bool as_array, Constant& constant) {
  if (constant.source == Constant::Source::null) return;
  const Oid element = cast_type(cast);
  const bool limits = cast.has_modifier && element == oid::kVarchar && !as_array && cast.number > 0;
  if (element == 0 || (cast.has_modifier && !limits) || constant.cast_length >= 0) {
    constant.source = Constant::Source::opaque;
    return;
  }
  const Oid type = as_array ? known_type(element)->array : element;
  constant.is_array |= as_array;
  if (limits) constant.cast_length = cast.number;
  if (constant.cast == 0) {
    constant.cast = type;
  } else if (constant.source == Constant::Source::literal && constant.type == 0) {
    constant.type = std::exchange(constant.cast, type);
  } else if (!cast_preserves(constant.cast, type)) {
    constant.source = Constant::Source::opaque;
  }
}

std::optional<Constant> to_constant(const sql::Expr& expr, bool exact_strings) {
  switch (expr.kind) {
    case ExprKind::null:
      return Constant{};
    case ExprKind::boolean:
      return Constant{Constant::Source::opaque};
    case ExprKind::number:
      return Constant{
          .source = Constant::Source::literal, .type = number_type(expr.text), .text = expr.text};
    case ExprKind::string:
      if (!exact_strings && !types::is_plain_ascii(expr.text))
        return Constant{Constant::Source::opaque};
      return Constant{.source = Constant::Source::literal, .text = expr.text};
    case ExprKind::parameter:
      return Constant{.source = Constant::Source::parameter,
                      .parameter = static_cast<std::size_t>(expr.number)};
    case ExprKind::cast: {
      std::optional<Constant> constant = to_constant(expr.args[0], exact_strings);
      if (constant) apply_cast(expr, expr.to_array, *constant);
      return constant;
    }
    case ExprKind::operation: {
      const bool sign = expr.args.size() == 1 && (expr.text == "-" || expr.text == "+");
      if (!sign || !expr.may_be_builtin()) return std::nullopt;
      std::optional<Constant> constant = to_constant(expr.args[0], exact_strings);
      if (constant && expr.text == "-") constant->negated = !constant->negated;
      return constant;
    }
    default:
      return std::nullopt;
  }
}

std::optional<std::uint64_t> Hasher::hash(const Constant& constant) const {
  Evaluated evaluated;
  if (constant.is_array || !evaluated.evaluate(constant, parameters)) return std::nullopt;
  return types::hash_key(evaluated.value(), key, use, encodings);
}

bool Hasher::append(const Constant& constant, Hashes& to) const {
  if (!constant.is_array) {
    const std::optional<std::uint64_t> single = hash(constant);
    if (single) to.push_back(*single);
    return single.has_value();
  }
  Evaluated array;
  if (!array.evaluate(constant, parameters)) return false;
  if (!array.value().bytes) return true;
  const auto hashes = types::hash_key_array(array.value(), key, encodings);
  if (hashes) to.insert(to.end(), hashes->begin(), hashes->end());
  return hashes.has_value();
}

bool Hasher::locate(std::span<const Constant> list, Estimates& to) const {
  // The members of a list are given one type.
  std::optional<Oid> shared_type;
  bool is_mixed = false;
  for (std::size_t i = 0; types::is_moment(key.family) && list.size() > 1 && i < list.size(); ++i) {
    Evaluated member;
    if (!member.evaluate(list[i], parameters)) return false;
    const Oid type = list[i].cast != 0 ? list[i].cast : member.value().type;
    is_mixed |= std::exchange(shared_type, type).value_or(type) != type;
  }
  return std::ranges::all_of(list, [&](const Constant& constant) {
    Evaluated evaluated;
    if (!evaluated.evaluate(constant, parameters)) return false;
    const bool has_own_type =
        constant.source != Constant::Source::parameter || parameters[constant.parameter].type != 0;
    const bool is_loose = is_mixed || constant.is_loose || (constant.is_repeated && !has_own_type);
    const auto add = [&](const Value& value, const types::Encodings& its_encodings) {
      auto estimate = types::locate_key(value, key, use, its_encodings, is_loose);
      if (estimate) to.push_back(std::move(*estimate));
      return estimate.has_value();
    };
    return constant.is_array ? types::visit_key_array(evaluated.value(), key, encodings, add)
                             : add(evaluated.value(), encodings);
  });
}

bool Hasher::append_range(const Constant& low, const Constant& high, Hashes& to) const {
  const auto bound = [this](const Constant& constant) {
    Evaluated evaluated;
    return evaluated.evaluate(constant, parameters) ? evaluated.integer(false) : std::nullopt;
  };
  const std::optional<std::int64_t> first = bound(low);
  const std::optional<std::int64_t> last = bound(high);
  if (key.family != KeyFamily::integer || !first || !last) return false;
  if (*last < *first) return true;
  const std::uint64_t span = static_cast<std::uint64_t>(*last) - static_cast<std::uint64_t>(*first);
  if (span >= kMaxRange) return false;
  for (std::uint64_t step = 0; step <= span; ++step) {
    Evaluated member;
    member.set(*first + static_cast<std::int64_t>(step));
    const auto hashed = types::hash_key(member.value(), key, use, encodings);
    if (!hashed) return false;
    to.push_back(*hashed);
  }
  return true;
}

}  // namespace shoal::planner
