#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

// What EXPLAIN says of a statement on sharded tables. All text is in the client's encoding.
namespace shoal::executor {

// Each is absent if unknown, or if EXPLAIN's options leave it out.
struct Figures {
  std::optional<double> estimated_rows;
  std::optional<double> cost;
  std::optional<double> rows;
  std::optional<double> milliseconds;
};

struct Report {
  struct Visit {
    std::string shard;
    Figures figures;
    std::string plan;  // As the shard printed it; may be empty.
  };
  struct Step {
    std::string title;
    std::string sql;
    std::vector<Visit> visits;
  };

  // All that the steps visit, in order of appearance.
  std::vector<std::string> shards() const;

  int tier = 1;
  std::string method;
  std::string reason;
  std::vector<std::string> replicas;  // The shards that a replica answers for.
  std::vector<Step> steps;
  Figures figures;
  std::optional<double> execution_milliseconds;
};

// Those of a shard's plan, without the time. A write's rows are those that reach its top node.
Figures read_text_figures(std::string_view plan);
Figures read_json_figures(std::string_view plan);

// Lines, each with its line feed.
std::string to_text(const Report& report);
std::string to_json(const Report& report);

}  // namespace shoal::executor
