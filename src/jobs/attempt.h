#pragma once

#include <optional>
#include <string>

#include "base/error.h"
#include "jobs/deputies.h"

namespace shoal::jobs {

struct Failure {
  Error error;
  bool is_own = false;  // The statement's fault, not that of the servers or of the moment.
};

// One try at a task's statement, in one transaction with the record of it.
struct Attempt {
  // From a row of shoal.take_tasks.
  explicit Attempt(const Row& taken);

  // After a failure that is not its own, the transaction may have committed.
  std::optional<Failure> run(Deputies& deputies) const;

  std::string task;
  std::string ticket;
  Deputies::Principal principal;
  std::string setup;
  std::string statement;
  Row parameters;
  std::int64_t catalog_version;
};

}  // namespace shoal::jobs
