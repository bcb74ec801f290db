#pragma once

#include <optional>
#include <string_view>

#include "planner/planner.h"

namespace shoal::planner {

// Rewrites a statement so that it passes over the spare rows of whichever shard runs it: those that
// a move has put or left there. Nothing if it can meet none.
std::optional<Piece> hide_spares(std::string_view text, const Context& context);

}  // namespace shoal::planner
