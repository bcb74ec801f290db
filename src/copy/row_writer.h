#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "copy/layout.h"

namespace shoal::copy {

// Turns the values of a DataRow into a line of COPY's text or CSV format. The encoding must not
// embed ASCII bytes in other characters.
class RowWriter {
 public:
  // `force_quote` has an entry for each column.
  RowWriter(const Syntax& syntax, std::vector<bool> force_quote);

  void write(std::string_view data_row, std::string& out) const;

 private:
  std::size_t plain_length(std::string_view value) const;
  void write_text(std::string_view value, std::string& out) const;
  void write_csv(std::string_view value, bool force_quote, std::string& out) const;

  Syntax syntax_;
  std::vector<bool> force_quote_;
  // By byte: in text, what follows its backslash; in CSV, anything if it calls for quotes; else 0.
  std::array<char, 256> special_{};
};

}  // namespace shoal::copy
