#pragma once

#include <optional>
#include <string>
#include <vector>

#include "planner/statements.h"

namespace shoal::planner {

// Where the parts of an INSERT lie in its text.
struct InsertText {
  std::string text;
  std::optional<std::size_t> columns_end;  // The column list's closing parenthesis.
  sql::Span overriding;                    // From that clause, if there is one, up to `values`.
  sql::Span values;                        // All of VALUES or DEFAULT VALUES.
  std::vector<sql::Span> items;            // Row by row.
  // The offset and the number, from 0, of each parameter.
  std::vector<std::pair<std::size_t, std::size_t>> parameters;
  std::size_t parameter_count = 0;
};

InsertText locate_insert(const sql::Query& insert, const Request& request);

// True if the home shard must compute the column's default before the row can be sent.
bool evaluates_default(const catalog::Relation& table, const catalog::Column& column,
                       const Names& names);
// That default, in the client's encoding.
std::string default_sql(const catalog::Relation& table, const catalog::Column& column,
                        const Names& names);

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
