#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/statements.h"

namespace shoal::planner {

// Where the parts of INSERT ... VALUES lie in its text.
struct InsertText {
  std::string text;
  std::optional<std::size_t> columns_end;  // The column list's closing parenthesis.
  sql::Span overriding;                    // From that clause, if there is one, up to VALUES.
  sql::Span values;                        // From VALUES or DEFAULT VALUES to the last row's end.
  std::vector<sql::Span> items;            // Row by row.
  // The offset and the number, from 0, of each parameter.
  std::vector<std::pair<std::size_t, std::size_t>> parameters;
  std::size_t parameter_count = 0;
};

InsertText locate_insert(const sql::Query& insert, const Request& request);

// Builds a Piece, and notes the parameters in what it copies.
class PieceBuilder {
 public:
  explicit PieceBuilder(const InsertText& source)
      : source_(source), splice_(source.text), used_(source.parameter_count) {}

  PieceBuilder& copy(sql::Span span);
  PieceBuilder& add(std::string_view text) {
    splice_.add(text);
    return *this;
  }
  Piece finish() { return {splice_.take_text(), std::move(used_), splice_.take_origins()}; }

 private:
  const InsertText& source_;
  sql::Splice splice_;
  std::vector<bool> used_;
};

}  // namespace shoal::planner
