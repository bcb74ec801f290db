#pragma once

#include <functional>

#include "planner/fixture.h"

// In golden/*.txt, each statement is followed by its outcome, on lines that begin "  => ". A
// statement may end in " @ value @ value", its parameters. A line "!setting value" holds for the
// rest of the file. Running with SHOAL_UPDATE_GOLDEN=1 rewrites the outcomes.
namespace shoal::planner::test {

using Describe = std::function<std::string(std::string_view statement, const Context&, Values)>;

// `name` is under tests/unit, without its extension.
void check_golden_file(const std::string& name, const Describe& describe_line);

}  // namespace shoal::planner::test
