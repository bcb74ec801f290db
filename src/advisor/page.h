#pragma once

#include <string>
#include <variant>
#include <vector>

#include "advisor/advice.h"

// A report as people read it, for the terminal and for HTML alike. All of its text is printable.
namespace shoal::advisor {

struct Heading {
  std::string text;
};

struct Paragraph {
  std::string text;
};

struct Item {
  std::string lead;
  std::string text;
  std::string code;
};
using Items = std::vector<Item>;

struct Grid {
  std::vector<std::string> headings;
  std::vector<std::vector<std::string>> rows;

  bool is_blank(std::size_t column) const;
  bool is_numeric(std::size_t column) const;
};

// Shares from 0 to 1. It only repeats what the text says.
struct Chart {
  struct Bar {
    std::string label;
    double share = 0;
    std::string tone;  // A verdict, or empty.
  };
  std::string title;
  std::vector<Bar> bars;
  double ideal = 0;  // Marked by a line, unless it is 0.
};

struct Code {
  std::string text;
};

using Page = std::vector<std::variant<Heading, Paragraph, Items, Grid, Chart, Code>>;

Page lay_out(const Report& report);

// One file that loads nothing and runs nothing.
std::string to_html(const Page& page);

}  // namespace shoal::advisor
