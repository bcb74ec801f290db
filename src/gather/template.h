#pragma once

#include <functional>
#include <optional>
#include <ranges>
#include <set>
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

  // Those that it reads, ascending.
  std::set<std::size_t> inputs() const {
    const auto inputs = std::views::values(blanks_);
    return {inputs.begin(), inputs.end()};
  }
  std::optional<std::size_t> as_input() const {
    return sql_.empty() && blanks_.size() == 1 ? std::optional(blanks_[0].second) : std::nullopt;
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
