#pragma once

#include "executor/context.h"

// Keeps clients' statements from the rows that shards hold during a move without owning them.
namespace shoal::executor {

// False if the statement finds all its rows by keys that one shard owns.
bool may_meet_spares(const Portal& portal);

// Edits whatever these members are sent next. Call after giving them any other editor.
void hide_spares(Context& context, const transaction::Group& group);

// Does the same to a request for a shared connection. The result owns its new text.
[[nodiscard]] std::shared_ptr<const Rewritten> hide_spares(Context& context, const Portal& portal,
                                                           Request& request);

}  // namespace shoal::executor
