#pragma once

#include <string>
#include <vector>

#include "backend/connection.h"

namespace shoal::transaction {

// State that a server keeps for a session, and that cannot follow it to another connection.
struct HeldState {
  bool any = false;
  std::vector<std::string> temporary_relations;
};

Task<HeldState> find_held_state(backend::Connection& connection);

}  // namespace shoal::transaction
