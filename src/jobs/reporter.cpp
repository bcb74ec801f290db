#include "jobs/reporter.h"

#include "base/error.h"

namespace shoal::jobs {
namespace {

constexpr metastore::Duration kReportInterval{100};

// Returns if the job is cancelled.
void report(const Crew& crew, const std::string& job, Meter& meter) {
  Connection home = crew.connect(kHomeShard);
  home.run("SET synchronous_commit = off");
  for (std::int64_t reported = 0;; crew.pause(kReportInterval)) {
    const Row asked =
        home.query("SELECT is_paused, is_cancelled FROM shoal.job WHERE id = $1", {job}).at(0);
    if (asked[1] == "t") return;
    meter.is_paused = asked[0] == "t";
    if (reported == meter.passed()) continue;
    reported = meter.passed();
    home.query("UPDATE shoal.job SET copied_bytes = $2 WHERE id = $1 AND phase = 'copying'",
               {job, std::to_string(reported)});
  }
}

}  // namespace

Reporter::Reporter(const Crew& crew, std::string job, Meter& meter, std::stop_source term)
    : thread_([crew, job = std::move(job), &meter,
               term = std::move(term)](const std::stop_token& stop) mutable {
        try {
          report(crew.until(stop), job, meter);
        } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next term meets it again
        }
        if (!stop.stop_requested()) term.request_stop();
      }) {}

}  // namespace shoal::jobs
