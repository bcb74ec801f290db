#include "transaction/job_wait.h"

#include <algorithm>

namespace shoal::transaction {

Task<> await_jobs(Participants& participants, std::vector<std::string> jobs) {
  using namespace std::chrono_literals;
  backend::Connection& home = *(co_await participants.join(kHomeShard))->connection;
  for (const std::string& job : jobs) {
    for (auto pause = 2ms;; pause = std::min(pause + 1ms, 100ms)) {
      const Rows answer = co_await home.query("SELECT shoal.has_ended($1)", {job});
      if (answer.at(0).at(0) == "t") break;
      co_await participants.borrower().sleep_for(pause);
    }
  }
  co_await participants.cluster().refresh();
}

}  // namespace shoal::transaction
