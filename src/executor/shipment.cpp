#include "executor/shipment.h"

#include <fmt/format.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/oids.h"
#include "base/text.h"

namespace shoal::executor {

Oid ShippedColumn::parameter_type() const {
  return as_text() ? oid::kTextArray : array_type;
}

std::string ShippedColumn::unnest(std::size_t parameter) const {
  const bool needs_cast = as_text() || modifier != -1;
  std::string values = fmt::format("pg_catalog.unnest(${})", parameter + 1);
  if (as_text() && type >= oid::kFirstUserOid)
    values = fmt::format("shoal.from_text({}, NULL::{})", values, type_sql);
  return fmt::format("{}{}{}", values, needs_cast ? "::" + type_sql : "",
                     collation.empty() ? "" : " COLLATE " + collation);
}

// The subquery makes the collations implicit, as those of a table's columns are.
std::string select_shipped(const ShippedColumns& columns, std::size_t first) {
  std::vector<std::string> outer, inner;
  for (const ShippedColumn& column : columns) {
    const std::string name = fmt::format("c{}", inner.size());
    inner.push_back(column.unnest(first++) + " AS " + name);
    // An outer join may have put NULL where the domain allows none.
    const std::string value =
        column.domain.empty()
            ? name
            : fmt::format("(SELECT {0}::{1} WHERE {0} IS DISTINCT FROM NULL)", name, column.domain);
    outer.push_back(value + " AS " + quote_name(column.name));
  }
  return fmt::format("SELECT {} FROM (SELECT {}) AS shipped", fmt::join(outer, ", "),
                     fmt::join(inner, ", "));
}

// The dimensions' count, flags that the server ignores, the element type, a size and a lower bound.
Array::Array(const ShippedColumn& column) {
  for (const std::uint32_t field : {1U, 0U, column.as_text() ? oid::kText : column.type, 0U, 1U}) {
    append_big(bytes_, field);
  }
}

void Array::append(Array other) {
  size_ += other.size_;
  if (bytes_.size() == kHeaderSize) {
    bytes_ = std::move(other.bytes_);
  } else {
    bytes_.append(other.bytes_, kHeaderSize);
  }
}

void Array::for_each(const std::function<void(std::string_view)>& visit) const {
  for (auto rest = std::string_view(bytes_).substr(kHeaderSize); !rest.empty();)
    visit(pop_value(rest));
}

std::string Array::take() && {
  store_big(&bytes_[12], static_cast<std::uint32_t>(size_));
  return std::move(bytes_);
}

std::string_view pop_value(std::string_view& values) {
  const auto length = values.size() < 4 ? INT32_MAX : load_big<std::int32_t>(&values[0]);
  const std::size_t size = 4 + static_cast<std::size_t>(std::max(length, 0));
  if (size > values.size()) throw Error("08P01", "a shard sent a malformed row");
  const std::string_view value = values.substr(0, size);
  values.remove_prefix(size);
  return value;
}

Parameters::Parameters(Values values, std::span<const Oid> types)
    : types_(types.begin(), types.end()), values_(values.begin(), values.end()) {}

std::size_t Parameters::add(const ShippedColumn& column, Array array) {
  constexpr std::size_t kMostBytes = 1010 << 20;  // A message holds 1 GB.
  types_.push_back(column.parameter_type());
  const auto& bytes = arrays_.emplace_back(std::make_shared<std::string>(std::move(array).take()));
  values_.push_back({*bytes, true, types_.back()});
  bytes_ += bytes->size();
  if (bytes_ > kMostBytes)
    throw Error("54000", "cannot send more than 1 GB of rows to a shard")
        .hint("Do the work in batches.");
  return values_.size() - 1;
}

std::size_t Parameters::add_null(Oid type) {
  types_.push_back(type);
  values_.emplace_back().type = type;
  return values_.size() - 1;
}

}  // namespace shoal::executor
