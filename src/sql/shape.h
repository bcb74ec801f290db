#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace shoal::sql {

struct Literal {
  std::uint32_t begin = 0;  // Bytes of the statement, quotes included.
  std::uint32_t end = 0;
  std::string_view value;  // As a text parameter; borrows from the statement or from the Shape.
};

// A statement with its literals taken out. Statements with equal keys differ only in the values of
// their literals, not in those literals' types (int4, int8, numeric, unknown).
struct Shape {
  std::string key;
  std::vector<Literal> literals;
  std::string unescaped;
};

// One pass that reuses `shape`'s memory. Assumes standard_conforming_strings. Returns false unless
// `text` is one SELECT, INSERT, UPDATE, DELETE or WITH, without parameters, that it is sure of.
bool scan_shape(std::string_view text, Shape& shape);

// The type that PostgreSQL gives a numeric constant.
enum class NumberType { int4, int8, numeric };
NumberType type_of_number(std::string_view number);

}  // namespace shoal::sql
