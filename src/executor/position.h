#pragma once

#include <string_view>

#include "planner/plan.h"

namespace shoal::executor {

// Points an error at `text`, from which the piece that failed was made.
void restore_position(Error& error, const planner::Piece& piece, std::string_view text,
                      std::string_view encoding);

}  // namespace shoal::executor
