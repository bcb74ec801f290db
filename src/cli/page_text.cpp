#include "cli/page_text.h"

#include <fmt/format.h>

#include <sstream>

namespace shoal::cli {
namespace {

constexpr std::size_t kPageWidth = 100;

// Lines after the first are indented as deep as `start` is long.
std::string wrapped(const std::string& start, const std::string& text) {
  std::string lines, line = start;
  std::istringstream words(text);
  for (std::string word; words >> word; line += word) {
    if (line.size() == start.size()) continue;
    if (line.size() + 1 + word.size() <= kPageWidth) {
      line += ' ';
    } else {
      lines += std::exchange(line, std::string(start.size(), ' ')) + '\n';
    }
  }
  return lines + line + '\n';
}

std::string text_of(const advisor::Heading& heading) {
  return fmt::format("{}\n{:=<{}}\n", heading.text, "", std::min(heading.text.size(), kPageWidth));
}

std::string text_of(const advisor::Paragraph& paragraph) {
  return wrapped("", paragraph.text);
}

std::string text_of(const advisor::Items& items) {
  std::string text;
  for (const auto& item : items) {
    text += wrapped("- ", item.lead.empty() ? item.text : item.lead + ": " + item.text);
    if (!item.code.empty()) text += wrapped("    ", item.code);
  }
  return text;
}

std::string text_of(const advisor::Grid& grid) {
  Json rows(grid.rows.size(), Json::object());
  for (std::size_t column = 0; column < grid.headings.size(); ++column) {
    std::size_t width = grid.headings[column].size();
    for (const auto& row : grid.rows) width = std::max(width, row[column].size());
    if (!grid.is_numeric(column)) width = 0;
    const auto aligned = [&](const std::string& cell) {
      return fmt::format("{:>{}}", cell, width);
    };
    for (std::size_t row = 0; row < grid.rows.size(); ++row) {
      const std::string& cell = grid.rows[row][column];
      rows[row][aligned(grid.headings[column])] = cell.empty() ? Json() : Json(aligned(cell));
    }
  }
  return format_table(rows);
}

std::string text_of(const advisor::Chart& /*chart*/) {
  return "";
}

std::string text_of(const advisor::Code& code) {
  return code.text;
}

}  // namespace

std::string to_text(const advisor::Page& page) {
  std::string text;
  for (const auto& block : page) {
    const std::string own = std::visit([](const auto& part) { return text_of(part); }, block);
    if (!own.empty()) text += (text.empty() ? "" : "\n") + own;
  }
  return text;
}

}  // namespace shoal::cli
