#include <fmt/format.h>

#include <boost/algorithm/string/replace.hpp>

#include "advisor/page.h"
#include "advisor/wording.h"

namespace shoal::advisor {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Shoal's advice</title>
<style>
:root { color-scheme: light dark; --line: #8884; --faint: #8882; --bar: #3b7dd8 }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h2 { margin-top: 2.2rem; border-bottom: 1px solid var(--line) }
li, td { overflow-wrap: anywhere }
li { margin: .35rem 0 }
table { border-collapse: collapse; margin: 1rem 0 }
th, td { padding: .25rem .8rem; text-align: left; border-bottom: 1px solid var(--line) }
.number { text-align: right; font-variant-numeric: tabular-nums; white-space: nowrap }
.good { --bar: #23915a } .weak { --bar: #c47f00 } .bad { --bar: #d24a43 }
td.good, td.weak, td.bad { color: var(--bar); font-weight: 600; white-space: nowrap }
figure { margin: 1.2rem 0 }
figcaption { opacity: .75; font-size: 14px }
svg { max-width: 100%; font-size: 13px; fill: currentColor }
rect { fill: var(--bar) } rect.track { fill: var(--faint) }
line { stroke: currentColor; stroke-dasharray: 3 3 }
pre { background: var(--faint); padding: 1rem; overflow-x: auto }
</style>
<h1>Shoal's advice</h1>
)";

// For the content of an element. No name or value goes into an attribute.
std::string escaped(std::string text) {
  for (const auto& [raw, entity] : {std::pair("&", "&amp;"), {"<", "&lt;"}, {">", "&gt;"}})
    boost::replace_all(text, raw, entity);
  return text;
}

std::string html_of(const Heading& heading) {
  return fmt::format("<h2>{}</h2>", escaped(heading.text));
}

std::string html_of(const Paragraph& paragraph) {
  return fmt::format("<p>{}</p>", escaped(paragraph.text));
}

std::string html_of(const Code& code) {
  return fmt::format("<pre>{}</pre>", escaped(code.text));
}

std::string html_of(const Items& items) {
  std::string html = "<ul>";
  for (const auto& [lead, text, code] : items) {
    html +=
        fmt::format("<li>{}{}{}</li>\n", lead.empty() ? "" : "<b>" + escaped(lead) + ":</b> ",
                    escaped(text), code.empty() ? "" : "<br><code>" + escaped(code) + "</code>");
  }
  return html + "</ul>";
}

std::string html_of(const Grid& grid) {
  const auto row_of = [&](const std::vector<std::string>& cells, std::string_view tag) {
    std::string html = "<tr>";
    for (std::size_t i = 0; i < cells.size(); ++i) {
      if (grid.is_blank(i)) continue;
      const std::string style = grid.is_numeric(i)              ? "number"
                                : grid.headings[i] == "verdict" ? cells[i]
                                                                : "";
      html += fmt::format(R"(<{0} class="{1}">{2}</{0}>)", tag, style, escaped(cells[i]));
    }
    return html + "</tr>\n";
  };
  std::string html = "<table>" + row_of(grid.headings, "th");
  for (const auto& row : grid.rows) html += row_of(row, "td");
  return html + "</table>";
}

std::string html_of(const Chart& chart) {
  constexpr double kLeft = 200, kWidth = 480, kRow = 24;
  const double height = kRow * static_cast<double>(chart.bars.size());
  std::string html = fmt::format(
      R"(<figure><figcaption>{}</figcaption><svg role="img" width="760" viewBox="0 0 760 {}">)",
      escaped(chart.title), height);
  for (double top = 0; const Chart::Bar& bar : chart.bars) {
    html += fmt::format(R"svg(<g class="{}" transform="translate({} {})">)svg"
                        R"(<text x="-10" y="17" text-anchor="end">{}</text>)"
                        R"(<rect class="track" y="4" height="17" width="{}"/>)"
                        R"(<rect y="4" height="17" width="{:.1f}"/>)"
                        R"(<text x="{}" y="17">{}</text></g>)",
                        bar.tone, kLeft, top, escaped(bar.label), kWidth, kWidth * bar.share,
                        kWidth + 8, escaped(percent(bar.share)));
    top += kRow;
  }
  if (chart.ideal > 0) {
    html += fmt::format(R"(<line x1="{0:.1f}" x2="{0:.1f}" y1="0" y2="{1}"/>)",
                        kLeft + kWidth * chart.ideal, height);
  }
  return html + "</svg></figure>";
}

}  // namespace

std::string to_html(const Page& page) {
  std::string html(kHead);
  for (const auto& block : page)
    html += std::visit([](const auto& part) { return html_of(part); }, block) + '\n';
  return html + "</html>\n";
}

}  // namespace shoal::advisor
