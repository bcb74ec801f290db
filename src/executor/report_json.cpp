#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "executor/report.h"

namespace shoal::executor {
namespace {

using Json = nlohmann::ordered_json;

// The library wants UTF-8. So each byte, of whatever encoding, passes through it as one character.
std::string widen(std::string_view bytes) {
  std::string text;
  for (const unsigned char byte : bytes) {
    if (byte >= 0x80) text += static_cast<char>(0xC0 | byte >> 6);
    text += static_cast<char>(byte >= 0x80 ? byte & 0xBF : byte);
  }
  return text;
}

std::string narrow(std::string_view text) {
  std::string bytes;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto lead = static_cast<unsigned char>(text[i]);
    bytes += static_cast<char>(lead < 0x80 ? lead : lead << 6 | (text[++i] & 0x3F));
  }
  return bytes;
}

// The object that has "Plan". A rule may have rewritten the statement to nothing.
Json parse(std::string_view plan) {
  Json list = Json::parse(widen(plan), nullptr, false);
  if (!list.is_array() || list.empty() || !list[0].contains("Plan")) {
    throw unsupported("cannot show this statement's plan as JSON", "Use FORMAT TEXT.");
  }
  return std::move(list[0]);
}

std::optional<double> number_in(const Json& node, const char* key) {
  return node.contains(key) ? std::optional(node[key].get<double>()) : std::nullopt;
}

double in_thousandths(double number) {
  return std::round(number * 1000) / 1000;
}

// Estimates can exceed every integer type.
Json count(double rows) {
  return rows < 0x1p62 ? Json(std::llround(rows)) : Json(rows);
}

void add_figures(Json& node, const Figures& figures) {
  if (figures.cost) node["Total Cost"] = in_thousandths(*figures.cost);
  if (figures.estimated_rows) node["Plan Rows"] = count(*figures.estimated_rows);
  if (figures.milliseconds) node["Actual Total Time"] = in_thousandths(*figures.milliseconds);
  if (figures.rows) node["Actual Rows"] = count(*figures.rows);
}

Json route_of(const Report& report) {
  Json route{{"Tier", report.tier}, {"Method", report.method}};
  if (!report.reason.empty()) route["Reason"] = widen(report.reason);
  for (const std::string& shard : report.shards()) route["Shards"].push_back(widen(shard));
  for (const std::string& shard : report.replicas) route["Replicas"].push_back(widen(shard));
  for (const Report::Step& step : report.steps) {
    Json entry{{"Step", step.title}, {"SQL", widen(step.sql)}, {"Shards", Json::array()}};
    for (const Report::Visit& visit : step.visits) {
      Json shard{{"Shard", widen(visit.shard)}};
      add_figures(shard, visit.figures);
      entry["Shards"].push_back(std::move(shard));
    }
    route["Steps"].push_back(std::move(entry));
  }
  return route;
}

// A node for the router, above the shards' plans.
Json top_node(const Report& report) {
  Json top{
      {"Node Type", "Custom Scan"}, {"Custom Plan Provider", "Shoal"}, {"Parallel Aware", false}};
  if (report.figures.cost) top["Startup Cost"] = 0.0;
  add_figures(top, report.figures);
  if (report.figures.cost) top["Plan Width"] = 0;
  if (report.figures.milliseconds) top["Actual Startup Time"] = 0.0;
  if (report.figures.rows) top["Actual Loops"] = 1;
  for (const Report::Step& step : report.steps) {
    for (const Report::Visit& visit : step.visits) {
      if (visit.plan.empty()) continue;
      Json node{
          {"Step", step.title}, {"Shard", widen(visit.shard)}, {"Parent Relationship", "Member"}};
      Json whole = parse(visit.plan);
      node.update(whole["Plan"]);
      whole.erase("Plan");
      node.update(whole);  // Planning Time, Triggers and so on.
      if (report.figures.cost) top["Plan Width"] = node.value("Plan Width", 0);
      top["Plans"].push_back(std::move(node));
    }
  }
  return top;
}

}  // namespace

Figures read_json_figures(std::string_view plan) {
  const Json top = parse(plan)["Plan"];
  const Json* counted = &top;
  if (top.value("Node Type", "") == "ModifyTable" && top.contains("Plans")) {
    for (const Json& child : top["Plans"]) {
      if (child.value("Parent Relationship", "") == "Outer") counted = &child;
    }
  }
  return {number_in(*counted, "Plan Rows"), number_in(top, "Total Cost"),
          number_in(*counted, "Actual Rows")};
}

std::string to_json(const Report& report) {
  const bool is_one_plan = report.steps.size() == 1 && report.steps[0].visits.size() == 1 &&
                           !report.steps[0].visits[0].plan.empty() && report.tier == 1;
  Json whole =
      is_one_plan ? parse(report.steps[0].visits[0].plan) : Json{{"Plan", top_node(report)}};
  whole["Route"] = route_of(report);
  if (report.execution_milliseconds) {
    whole["Execution Time"] = in_thousandths(*report.execution_milliseconds);
  }
  return narrow(Json::array({std::move(whole)}).dump(2));
}

}  // namespace shoal::executor
