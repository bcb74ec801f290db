#pragma once

#include <boost/unordered/unordered_flat_set.hpp>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "base/values.h"

// Rows travel to a shard as parameters, an array for each column.
namespace shoal::executor {

// How one column travels.
struct ShippedColumn {
  std::string name;
  Oid type = 0;
  std::int32_t modifier = -1;
  std::string type_sql;  // With the modifier.
  Oid array_type = 0;    // 0 if it goes as text.
  std::string domain;    // That the values are cast back to, if any.
  std::string collation;
  bool sorts_by_bytes = false;

  bool as_text() const { return array_type == 0; }
  Oid parameter_type() const;
  // The values of the array in this parameter, counted from 0.
  std::string unnest(std::size_t parameter) const;
};
using ShippedColumns = std::vector<ShippedColumn>;

// A SELECT of the rows in the parameters from `first` on.
std::string select_shipped(const ShippedColumns& columns, std::size_t first);

// A binary array, which grows.
class Array {
 public:
  explicit Array(const ShippedColumn& column);

  // `value` is a length and its bytes, as in a DataRow.
  void add(std::string_view value) {
    bytes_ += value;
    ++size_;
  }
  void append(Array other);
  std::size_t size() const { return size_; }
  // Calls `visit` with each value that `add` was given.
  void for_each(const std::function<void(std::string_view)>& visit) const;
  std::string take() &&;

 private:
  static constexpr std::size_t kHeaderSize = 20;

  std::string bytes_;
  std::size_t size_ = 0;
};

using ValueSet = boost::unordered_flat_set<std::string, StringHash, std::equal_to<>>;

// Removes the first length and its bytes from `values`.
std::string_view pop_value(std::string_view& values);

// The client's parameters, and then arrays, which copies share.
class Parameters {
 public:
  Parameters(Values values, std::span<const Oid> types);

  // Returns its number, from 0.
  std::size_t add(const ShippedColumn& column, Array array);
  std::size_t add_null(Oid type);
  std::span<const Oid> types() const { return types_; }
  Values values() const { return values_; }

 private:
  std::vector<Oid> types_;
  std::vector<Value> values_;
  std::vector<std::shared_ptr<const std::string>> arrays_;
  std::size_t bytes_ = 0;
};

}  // namespace shoal::executor
