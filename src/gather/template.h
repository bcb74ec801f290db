#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace shoal::gather {

// SQL with blanks, each for a SELECT of one input's rows.
class Template {
 public:
  Template() = default;
  Template(std::string sql) : sql_(std::move(sql)) {}

  Template& add(std::string_view sql) {
    sql_ += sql;
    return *this;
  }
  Template& add_input(std::size_t input) {
    blanks_.emplace_back(sql_.size(), input);
    return *this;
  }
  Template& append(const Template& other) {
    for (const auto& [at, input] : other.blanks_) blanks_.emplace_back(sql_.size() + at, input);
    return add(other.sql_);
  }

  std::string fill(const std::function<std::string(std::size_t input)>& select) const {
    std::string sql;
    std::size_t copied = 0;
    for (const auto& [at, input] : blanks_) {
      sql.append(sql_, copied, at - copied).append(select(input));
      copied = at;
    }
    return sql.append(sql_, copied);
  }

 private:
  std::string sql_;
  std::vector<std::pair<std::size_t, std::size_t>> blanks_;  // Offsets and inputs.
};

}  // namespace shoal::gather
