#pragma once

#include <variant>

#include "executor/client.h"
#include "frontend/worker.h"

namespace shoal::frontend {

struct Welcome {
  backend::Account* account;
  std::shared_ptr<const backend::Greeting> greeting;
  std::shared_ptr<void> attendance;
};

// Takes a new connection through TLS, start-up and SCRAM. A cancel request gives its key.
using Visit = std::variant<Welcome, CancelKey>;
Task<Visit> log_in(Worker& worker, executor::Client& client, backend::Borrower& borrower,
                   const Arrival& arrival);

}  // namespace shoal::frontend
