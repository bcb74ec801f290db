#include "planner/golden.h"

#include <gtest/gtest.h>

namespace shoal::planner::test {
namespace {

class Golden : public testing::TestWithParam<const char*> {};

TEST_P(Golden, OutcomesMatch) {
  check_golden_file(std::string("planner/golden/") + GetParam(),
                    [](std::string_view statement, const Context& context, Values parameters) {
                      return describe(plan_statement(statement, context), parameters);
                    });
}

INSTANTIATE_TEST_SUITE_P(Files, Golden,
                         testing::Values("keys", "joins", "merging", "names", "writes", "inserts",
                                         "effects", "utility"),
                         [](const auto& file) { return file.param; });

}  // namespace
}  // namespace shoal::planner::test
