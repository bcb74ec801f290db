#include "cli/progress.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

namespace shoal::cli {
namespace {

constexpr int kBarWidth = 20;

double number_in(const Json& job, const char* column) {
  return job.at(column).is_number() ? job[column].get<double>() : 0;
}

// The total is an estimate, which the copy may pass or fall short of.
double share_done(const Json& job) {
  const auto phase = job.at("phase").get<std::string>();
  if (phase == "queued" || phase == "planning") return 0;
  if (phase == "switching") {
    return number_in(job, "switched_waves") / std::max(1.0, number_in(job, "waves"));
  }
  if (phase != "copying" && job.at("error").is_null()) return 1;
  return std::min(1.0,
                  number_in(job, "copied_bytes") / std::max(1.0, number_in(job, "total_bytes")));
}

}  // namespace

std::string describe_progress(const Json& job) {
  const auto phase = job.at("phase").get<std::string>();
  const double share = share_done(job);
  const std::string bar(static_cast<std::size_t>(share * kBarWidth), '#');
  std::string line = fmt::format("job {} {:<9} [{:.<{}}] {:3.0f}%", job.at("id").dump(), phase, bar,
                                 kBarWidth, 100 * share);
  if (phase == "switching") {
    line +=
        fmt::format("  wave {} of {}", number_in(job, "switched_waves"), number_in(job, "waves"));
  } else if (phase == "copying") {
    line += fmt::format("  {} of {}", format_bytes(number_in(job, "copied_bytes")),
                        format_bytes(number_in(job, "total_bytes")));
  }
  if (job.at("lag_bytes").is_number()) line += "  lag " + format_bytes(job["lag_bytes"]);
  if (phase == "copying" && job.at("time_left").is_string()) {
    line += fmt::format("  {} left", job["time_left"].get<std::string>());
  }
  if (job.at("is_paused") == true) line += "  paused";
  if (job.at("error").is_string()) line += "  " + printable(job["error"]);
  return line;
}

ProgressBar::ProgressBar() : is_terminal_(isatty(STDERR_FILENO) == 1) {}

ProgressBar::~ProgressBar() {
  if (is_terminal_ && !milestone_.empty()) std::fputc('\n', stderr);
}

void ProgressBar::show(const Json& job) {
  const std::string reached = Json{job.at("phase"), job.at("is_paused"), job.at("error"),
                                   static_cast<int>(10 * share_done(job))}
                                  .dump();
  const bool is_new = std::exchange(milestone_, reached) != reached;
  if (is_terminal_) {
    // Erases the line, and writes it with wrapping off.
    fmt::print(stderr, "\r\033[K\033[?7l{}\033[?7h", describe_progress(job));
  } else if (is_new) {
    fmt::print(stderr, "{}\n", describe_progress(job));
  }
}

}  // namespace shoal::cli
