// In golden/*.txt, each statement is followed by a line "  => outcome". A statement may end in
// " @ value @ value", its parameters. A line "!setting value" holds for the rest of the file.
// Running with SHOAL_UPDATE_GOLDEN=1 rewrites the outcomes.

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>

#include "base/error.h"
#include "planner/fixture.h"

namespace shoal::planner::test {
namespace {

constexpr std::string_view kOutcome = "  => ";
constexpr std::string_view kParameter = " @ ";

std::string outcome(std::string_view line, const Context& context) {
  std::vector<Value> parameters;
  for (std::size_t at = 0; (at = line.rfind(kParameter)) != std::string_view::npos;) {
    const std::string_view value = line.substr(at + kParameter.size());
    parameters.insert(parameters.begin(), value == "NULL" ? Value{} : Value{value});
    line = line.substr(0, at);
  }
  try {
    return describe(plan_statement(line, context), parameters);
  } catch (const Error& error) {
    EXPECT_TRUE(error.sqlstate() != "0A000" || !error.get('H').empty()) << line;
    return std::string(error.sqlstate()) + " " + error.what();
  }
}

void apply_setting(std::string_view line, Context& context) {
  const std::string value(line.substr(line.find(' ') + 1));
  if (line.starts_with("!role")) context.role = value;
  if (line.starts_with("!search_path")) context.search_path = value;
  if (line.starts_with("!temporary")) context.temporary_relations = {value};
  if (line.starts_with("!shards")) context = shop(static_cast<ShardId>(std::stoi(value)));
}

class Golden : public testing::TestWithParam<const char*> {};

TEST_P(Golden, OutcomesMatch) {
  const std::string path = std::string(TEST_DATA "/planner/golden/") + GetParam() + ".txt";
  const bool updates = std::getenv("SHOAL_UPDATE_GOLDEN") != nullptr;
  Context context = shop();
  std::ifstream file(path);
  std::string updated;
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(kOutcome)) continue;
    updated += line + "\n";
    if (line.starts_with('!')) apply_setting(line, context);
    if (line.empty() || line.starts_with('#') || line.starts_with('!')) continue;
    const std::string actual = std::string(kOutcome) + outcome(line, context);
    updated += actual + "\n";
    if (updates) continue;
    std::string expected;
    std::getline(file, expected);
    EXPECT_EQ(actual, expected) << line;
  }
  ASSERT_FALSE(updated.empty()) << path;
  if (updates) std::ofstream(path) << updated;
}

INSTANTIATE_TEST_SUITE_P(Files, Golden,
                         testing::Values("keys", "joins", "merging", "names", "writes", "inserts",
                                         "effects", "utility"),
                         [](const auto& file) { return file.param; });

}  // namespace
}  // namespace shoal::planner::test
