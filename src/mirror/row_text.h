#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "changes/event.h"

// Rows in the forms in which a mirror sends them to a server. They are in the server's encoding,
// which never has an ASCII byte inside another character.
namespace shoal::mirror {

using changes::Cell;
using changes::Tuple;
using Tuples = std::span<const Tuple* const>;
using ColumnNumbers = std::vector<std::size_t>;

// COPY's text format.
std::string lines_of(Tuples rows);
// Reads whole lines as a server writes them. The rows borrow from `lines`, which is overwritten.
std::vector<Tuple> read_lines(std::string& lines);

// A text[][] with a list for each of `columns`.
std::string lists_of(Tuples rows, const ColumnNumbers& columns);

// Equal for rows whose texts in `columns` are equal.
std::string spell_cells(const Tuple& row, const ColumnNumbers& columns);

}  // namespace shoal::mirror
