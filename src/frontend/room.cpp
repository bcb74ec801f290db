#include "frontend/room.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/log.h"

namespace shoal::frontend {

void fit_to_descriptors(Config& config) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  const std::size_t sixteenth = std::max<std::size_t>(descriptors.rlim_cur / 16, 1);
  config.max_logins = std::min(config.max_logins, 2 * sixteenth);
  if (config.max_clients <= 11 * sixteenth) return;
  config.max_clients = 11 * sixteenth;
  log::info(fmt::format("taking at most {} clients, as the limit on open files is {}",
                        config.max_clients, descriptors.rlim_cur));
}

Error too_many_clients(const Config& config) {
  return Error("53300", "sorry, too many clients already")
      .detail(fmt::format("This router takes {} at once.", config.max_clients))
      .hint("Try again, add a router, or raise max_clients and the limit on open files.");
}

Error too_many_logins() {
  return Error("53300", "could not log in: this login is slow, and too many others are waiting")
      .hint("Try again, or raise max_logins in the router's configuration.");
}

Error out_of_descriptors() {
  return Error("53300", "could not log in: the router has too many open files")
      .hint("Try again, or raise the router's limit on open files.");
}

}  // namespace shoal::frontend
