#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sql/splice.h"
#include "sql/statement.h"

// PostgreSQL's own grammar. Any thread may call these. Bad syntax throws 42601, with its position.
namespace shoal::sql {

// Expressions, subqueries and joins may nest this deep. Past it, 54001.
constexpr int kMaxDepth = 1000;

// Counts one level of a recursion over a tree.
class DepthGuard {
 public:
  explicit DepthGuard(int& depth);
  ~DepthGuard() { --depth_; }
  DepthGuard(const DepthGuard&) = delete;
  DepthGuard& operator=(const DepthGuard&) = delete;

 private:
  int& depth_;
};

struct Dialect {
  std::string_view encoding = "UTF8";
  bool standard_strings = true;
};

// A copy of `text` that is safe to scan byte by byte: in encodings such as SJIS, ASCII bytes inside
// a character are replaced. Offsets do not change.
std::string mask_embedded_ascii(std::string_view text, std::string_view encoding);

std::vector<Span> find_statements(std::string_view text, const Dialect& dialect);

// Nothing if `text` holds no statement. Several throw 42601.
std::optional<Statement> parse(std::string_view text, const Dialect& dialect);

}  // namespace shoal::sql
