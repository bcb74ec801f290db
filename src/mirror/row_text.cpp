#include "mirror/row_text.h"

#include "copy/row_writer.h"
#include "wire/message.h"

namespace shoal::mirror {
namespace {

char unescaped(char letter) {
  constexpr std::string_view kLetters = "bfnrtv", kMeanings = "\b\f\n\r\t\v";
  const std::size_t place = kLetters.find(letter);
  return place == std::string_view::npos ? letter : kMeanings[place];
}

Cell read_field(std::span<char> field) {
  if (std::string_view(field.data(), field.size()) == "\\N") return {};
  std::size_t size = 0;
  for (std::size_t i = 0; i < field.size(); ++i) {
    const bool is_escape = field[i] == '\\' && i + 1 < field.size();
    if (is_escape) ++i;
    field[size++] = is_escape ? unescaped(field[i]) : field[i];
  }
  return {.kind = Cell::kText, .text = {field.data(), size}};
}

void append_element(std::string& array, const Cell& cell) {
  if (cell.kind != Cell::kText) {
    array += "NULL";
    return;
  }
  array += '"';
  for (const char byte : cell.text) {
    if (byte == '"' || byte == '\\') array += '\\';
    array += byte;
  }
  array += '"';
}

}  // namespace

std::string lines_of(Tuples rows) {
  std::string lines;
  if (rows.empty()) return lines;
  const copy::RowWriter writer({}, std::vector<bool>(rows[0]->size()));
  std::string data_row;
  for (const Tuple* row : rows) {
    data_row.clear();
    {
      wire::Writer message(data_row, 'D');
      message.int16(row->size());
      for (const Cell& cell : *row) {
        message.value(cell.kind == Cell::kText ? std::optional(cell.text) : std::nullopt);
      }
    }
    writer.write(wire::Message{data_row}.body(), lines);
  }
  return lines;
}

std::vector<Tuple> read_lines(std::string& lines) {
  std::vector<Tuple> rows;
  Tuple row;
  for (std::size_t start = 0, end = 0; end < lines.size(); ++end) {
    if (lines[end] != '\t' && lines[end] != '\n') continue;
    row.push_back(read_field({&lines[start], end - start}));
    if (lines[end] == '\n') rows.push_back(std::exchange(row, {}));
    start = end + 1;
  }
  return rows;
}

std::string lists_of(Tuples rows, const ColumnNumbers& columns) {
  std::string array = "{";
  for (const std::size_t column : columns) {
    array += '{';
    for (const Tuple* row : rows) {
      append_element(array, row->at(column));
      array += ',';
    }
    array.back() = '}';
    array += ',';
  }
  array.back() = '}';
  return array;
}

std::string spell_cells(const Tuple& row, const ColumnNumbers& columns) {
  std::string spelling;
  for (const std::size_t column : columns) {
    spelling += static_cast<char>(row.at(column).kind);
    spelling += row[column].text;
    spelling += '\0';  // No text has one.
  }
  return spelling;
}

}  // namespace shoal::mirror
