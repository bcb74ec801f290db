#include "planner/golden.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <sstream>

#include "base/error.h"

namespace shoal::planner::test {
namespace {

constexpr std::string_view kOutcome = "  => ";
constexpr std::string_view kParameter = " @ ";

std::string outcome(std::string_view line, const Context& context, const Describe& describe_line) {
  std::vector<Value> parameters;
  for (std::size_t at = 0; (at = line.rfind(kParameter)) != std::string_view::npos;) {
    const std::string_view value = line.substr(at + kParameter.size());
    parameters.insert(parameters.begin(), value == "NULL" ? Value{} : Value{value});
    line = line.substr(0, at);
  }
  try {
    return describe_line(line, context, parameters);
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

}  // namespace

void check_golden_file(const std::string& name, const Describe& describe_line) {
  const std::string path = TEST_DATA "/" + name + ".txt";
  Context context = shop();
  std::ifstream file(path);
  std::string expected, actual;
  for (std::string line; std::getline(file, line);) {
    expected += line + "\n";
    if (line.starts_with(kOutcome)) continue;
    actual += line + "\n";
    if (line.starts_with('!')) apply_setting(line, context);
    if (line.empty() || line.starts_with('#') || line.starts_with('!')) continue;
    std::istringstream lines(outcome(line, context, describe_line));
    for (std::string part; std::getline(lines, part);) actual.append(kOutcome).append(part) += '\n';
  }
  ASSERT_FALSE(actual.empty()) << path;
  if (std::getenv("SHOAL_UPDATE_GOLDEN") != nullptr) {
    std::ofstream(path) << actual;
  } else {
    EXPECT_EQ(actual, expected);
  }
}

}  // namespace shoal::planner::test
