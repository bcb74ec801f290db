#include "cli/table.h"

#include <fmt/format.h>

#include <algorithm>
#include <vector>

namespace shoal::cli {
namespace {

std::string format_cell(const std::string& column, const Json& value) {
  if (value.is_null()) return "";
  if (value.is_boolean()) return value ? "yes" : "no";
  if (value.is_number() && column.ends_with("bytes")) return format_bytes(value);
  return printable(value.is_string() ? value.get<std::string>() : value.dump());
}

std::size_t count_characters(std::string_view text) {
  return static_cast<std::size_t>(
      std::ranges::count_if(text, [](unsigned char c) { return (c & 0xC0U) != 0x80U; }));
}

}  // namespace

std::string printable(std::string text) {
  std::ranges::replace_if(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }, ' ');
  // UTF-8 for U+0080 to U+009F.
  for (std::size_t i = 0; i + 1 < text.size(); ++i) {
    if (text[i] == '\xC2' && static_cast<unsigned char>(text[i + 1]) < 0xA0)
      text.replace(i, 2, " ");
  }
  return text;
}

std::string format_table(const Json& rows) {
  if (rows.empty()) return "";
  std::vector<std::string> lines(rows.size() + 1);
  for (const auto& field : rows.front().items()) {
    const std::string& column = field.key();
    if (std::ranges::all_of(rows, [&](const Json& row) { return row[column].is_null(); })) continue;
    std::vector<std::string> cells{column};
    bool is_numeric = false;
    for (const Json& row : rows) {
      cells.push_back(format_cell(column, row[column]));
      is_numeric |= row[column].is_number();
    }
    const std::size_t width = count_characters(std::ranges::max(cells, {}, count_characters));
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const std::string padding(width - count_characters(cells[i]), ' ');
      lines[i] += (is_numeric ? padding + cells[i] : cells[i] + padding) + "  ";
    }
  }
  std::string table;
  for (const std::string& line : lines) {
    table.append(line, 0, line.find_last_not_of(' ') + 1).push_back('\n');
  }
  return table;
}

}  // namespace shoal::cli
