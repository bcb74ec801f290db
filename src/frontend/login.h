#pragma once

#include <optional>

#include "executor/client.h"
#include "frontend/worker.h"

namespace shoal::frontend {

struct Welcome {
  backend::Account* account;
  std::shared_ptr<const backend::Greeting> greeting;
  std::shared_ptr<void> attendance;
};

// Takes a new connection through TLS, start-up and SCRAM. Returns nothing for a cancel request.
Task<std::optional<Welcome>> log_in(Worker& worker, executor::Client& client,
                                    backend::Borrower& borrower);

}  // namespace shoal::frontend
