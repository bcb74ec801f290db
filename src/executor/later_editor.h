#pragma once

#include <functional>

#include "executor/context.h"

namespace shoal::executor {

// Takes a statement and the id of its prepared form, or 0. Gives null if it needs no change.
using Rewrite = std::function<std::shared_ptr<const Rewritten>(std::string_view, std::uint64_t)>;
// For one that is never prepared.
using TextRewrite = std::function<std::optional<planner::Piece>(std::string_view)>;

// Rewrites the connection's next statements, after whatever else is done to them.
void edit_later(Context& context, backend::Connection& connection, Rewrite rewrite);
void edit_later(Context& context, backend::Connection& connection, TextRewrite rewrite);

}  // namespace shoal::executor
