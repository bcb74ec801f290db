#include "executor/shipment.h"

#include <fmt/core.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/oids.h"
#include "base/text.h"

namespace shoal::executor {

Oid ShippedColumn::parameter_type() const {
  return as_text() ? oid::kTextArray : array_type;
}

std::string ShippedColumn::unnest(std::size_t parameter) const {
  return fmt::format("pg_catalog.unnest(${}){}{}", parameter + 1, as_text() ? "::" + type_sql : "",
                     collation.empty() ? "" : " COLLATE " + collation);
}

std::string select_shipped(const ShippedColumns& columns, std::size_t first) {
  std::string list;
  for (const ShippedColumn& column : columns) {
    list += fmt::format("{}{} AS {}", list.empty() ? "" : ", ", column.unnest(first++),
                        quote_name(column.name));
  }
  // The subquery makes the collations implicit, as those of a table's columns are.
  return "SELECT * FROM (SELECT " + list + ") AS shipped";
}

// The dimensions' count, flags that the server ignores, the element type, a size and a lower bound.
Array::Array(const ShippedColumn& column) {
  for (const std::uint32_t field : {1U, 0U, column.as_text() ? oid::kText : column.type, 0U, 1U}) {
    append_big(bytes_, field);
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
  const auto length = values.size() < 4 ? INT32_MAX : load_big<std::int32_t>(values.data());
  const std::size_t size = 4 + static_cast<std::size_t>(std::max(length, 0));
  if (size > values.size()) throw Error("08P01", "a shard sent a malformed row");
  const std::string_view value = values.substr(0, size);
  values.remove_prefix(size);
  return value;
}

Parameters::Parameters(Values values, std::span<const Oid> types)
    : types_(types.begin(), types.end()), values_(values.begin(), values.end()) {}

std::size_t Parameters::add(const ShippedColumn& column, Array array) {
  types_.push_back(column.parameter_type());
  values_.push_back({arrays_.emplace_back(std::move(array).take()), true, types_.back()});
  return values_.size() - 1;
}

}  // namespace shoal::executor
