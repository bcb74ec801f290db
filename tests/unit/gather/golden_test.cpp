#include "planner/golden.h"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "gather/plan.h"

namespace shoal::gather {
namespace {

std::string text_of(const Template& sql) {
  return sql.fill([](std::size_t input) { return fmt::format("<{}>", input); });
}

std::string describe(const Input& input, Values parameters) {
  const std::string shards = fmt::format("on {}", fmt::join(input.route->shards(parameters), ","));
  if (!input.step) return shards + (input.locks ? ", locked: " : ": ") + input.sql;
  return fmt::format("{} {}: {}", input.claim ? "claim" : "step",
                     input.step->split ? fmt::format("split by <{}>", *input.step->split) : shards,
                     text_of(input.step->sql));
}

std::string describe(std::string_view statement, const planner::Context& context,
                     Values parameters) {
  const Plan made = plan(statement, context, Effort::everything);
  std::string text;
  for (const std::string& check : made.checks) text += "check: " + check + "\n";
  for (std::size_t i = 0; i < made.inputs.size(); ++i)
    text += fmt::format("<{}> {}\n", i, describe(made.inputs[i], parameters));
  for (const Link& link : made.links) {
    text += fmt::format("<{}>.{} narrows <{}>.{}\n", link.source, link.source_column, link.target,
                        link.target_column);
  }
  if (made.merge) text += "merge, or\n";
  return made.ends_in_write ? text : text + "finish: " + text_of(made.finish);
}

class Golden : public testing::TestWithParam<const char*> {};

TEST_P(Golden, PlansMatch) {
  planner::test::check_golden_file(std::string("gather/golden/") + GetParam(),
                                   [](auto statement, const auto& context, Values parameters) {
                                     return describe(statement, context, parameters);
                                   });
}

INSTANTIATE_TEST_SUITE_P(Files, Golden,
                         testing::Values("pages", "groups", "joins", "writes", "refusals"),
                         [](const auto& file) { return file.param; });

}  // namespace
}  // namespace shoal::gather
