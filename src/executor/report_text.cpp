#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "executor/report.h"

namespace shoal::executor {
namespace {

std::string_view first_line(std::string_view text) {
  return text.substr(0, text.find('\n'));
}

// The number after `label`, inside the last parenthesis of `line` that begins with `opening`.
std::optional<double> number_in(std::string_view line, std::string_view opening,
                                std::string_view label) {
  const std::size_t at = line.find(label, line.rfind(opening));
  if (at == std::string_view::npos) return std::nullopt;
  return std::strtod(std::string(line.substr(at + label.size())).c_str(), nullptr);
}

void add_lines(std::string& out, std::size_t indent, std::string_view text) {
  while (!text.empty()) {
    const std::string_view line = first_line(text);
    out.append(indent, ' ').append(line).push_back('\n');
    text.remove_prefix(std::min(line.size() + 1, text.size()));
  }
}

std::string to_text(const Figures& figures) {
  std::string text;
  if (figures.estimated_rows) text += fmt::format(" (rows={:.0f})", *figures.estimated_rows);
  if (figures.rows) {
    const auto time =
        figures.milliseconds ? fmt::format(" time={:.3f}", *figures.milliseconds) : "";
    text += fmt::format(" (actual{} rows={:.0f})", time, *figures.rows);
  }
  return text.empty() ? text : " " + text;
}

}  // namespace

std::vector<std::string> Report::shards() const {
  std::vector<std::string> names;
  for (const Step& step : steps) {
    for (const Visit& visit : step.visits) {
      if (std::ranges::count(names, visit.shard) == 0) names.push_back(visit.shard);
    }
  }
  return names;
}

Figures read_text_figures(std::string_view plan) {
  const std::string_view top = first_line(plan);
  std::string_view counted = top;
  const bool writes = top.starts_with("Insert on ") || top.starts_with("Update on ") ||
                      top.starts_with("Delete on ") || top.starts_with("Merge on ");
  if (const std::size_t child = plan.find("\n  ->  "); writes && child != std::string_view::npos) {
    counted = first_line(plan.substr(child + 1));
  }
  return {number_in(counted, "(cost=", " rows="), number_in(top, "(cost=", ".."),
          number_in(counted, "(actual ", " rows=")};
}

std::string to_text(const Report& report) {
  std::string out =
      fmt::format("Tier {}: {}{}\n", report.tier, report.method, to_text(report.figures));
  if (!report.reason.empty()) add_lines(out, 2, "Reason: " + report.reason);
  add_lines(out, 2, fmt::format("Shards: {}", fmt::join(report.shards(), ", ")));
  if (!report.replicas.empty())
    add_lines(out, 2, fmt::format("Replicas: {}", fmt::join(report.replicas, ", ")));
  for (const Report::Step& step : report.steps) {
    add_lines(out, 2, "->  " + step.title);
    add_lines(out, 8, "SQL: " + step.sql);
    for (const Report::Visit& visit : step.visits) {
      add_lines(out, 8, "Shard " + visit.shard + to_text(visit.figures));
      add_lines(out, 10, visit.plan);
    }
  }
  if (report.execution_milliseconds) {
    out += fmt::format("Execution Time: {:.3f} ms\n", *report.execution_milliseconds);
  }
  return out;
}

}  // namespace shoal::executor
