#include "http/catalog_gauges.h"

#include <fmt/format.h>

#include "http/exposition.h"

namespace shoal::http {
namespace {

struct CatalogGauge {
  std::string_view name, help;
  std::vector<std::string_view> labels;
  std::string_view value, source;  // SQL. A NULL value gives no sample.
};

const std::vector<CatalogGauge>& catalog_gauges() {
  constexpr std::string_view kOpenJobs =
      "(SELECT * FROM shoal.jobs"
      " WHERE kind <> 'saga' AND phase NOT IN ('done', 'failed', 'reverted')) AS j";
  static const std::vector<CatalogGauge> gauges{
      {"shoal_routers",
       "Routers that send heartbeats.",
       {},
       "count(*)",
       "shoal.routers WHERE is_live"},
      {"shoal_shard_size_bytes",
       "The size of a shard's database.",
       {"shard"},
       "bytes",
       "(SELECT DISTINCT ON (id) name AS shard, bytes FROM shoal.shard"
       " JOIN shoal.shard_size ON shard = id ORDER BY id, measured_at DESC) AS latest"},
      {"shoal_jobs",
       "Jobs, but for sagas that have ended.",
       {"kind", "phase"},
       "count(*)",
       "(SELECT kind, phase FROM shoal.jobs WHERE kind <> 'saga' UNION ALL"
       " SELECT 'saga', phase FROM shoal.sagas WHERE finished_at IS NULL) AS j GROUP BY 1, 2"},
      {"shoal_failed_jobs",
       "Jobs that have failed, but for sagas.",
       {},
       "count(*)",
       "shoal.job WHERE outcome = 'failed'"},
      {"shoal_job_paused", "1 if a job is paused.", {"id", "kind"}, "is_paused::int", kOpenJobs},
      {"shoal_job_retrying",
       "1 if a job is trying again after an error.",
       {"id", "kind"},
       "(error IS NOT NULL)::int",
       kOpenJobs},
      {"shoal_job_copied_bytes",
       "What a job has copied.",
       {"id", "kind"},
       "copied_bytes",
       kOpenJobs},
      {"shoal_job_size_bytes", "What a job has to copy.", {"id", "kind"}, "total_bytes", kOpenJobs},
      {"shoal_job_lag_bytes",
       "Log that a move has yet to apply.",
       {"id", "kind"},
       "lag_bytes",
       kOpenJobs},
      {"shoal_copy_lag_seconds",
       "How far a second copy is behind its table.",
       {"copy"},
       "extract(epoch FROM lag)",
       "shoal.copies"},
  };
  return gauges;
}

void add_gauge(Exposition& page, const CatalogGauge& gauge, metastore::Connection& home) {
  page.family(gauge.name, "gauge", gauge.help);
  std::vector<std::string_view> columns = gauge.labels;
  columns.push_back(gauge.value);
  for (const Row& row :
       home.query(fmt::format("SELECT {} FROM {}", fmt::join(columns, ", "), gauge.source))) {
    Exposition::Labels labels;
    for (std::size_t i = 0; i < gauge.labels.size(); ++i)
      labels.emplace_back(gauge.labels[i], row[i].value_or(""));
    if (row.back()) page.add(labels, std::stod(*row.back()));
  }
}

}  // namespace

CatalogGauges::CatalogGauges(const metastore::Membership& membership)
    : membership_(membership),
      reader_("read the catalog's metrics", std::chrono::seconds(2),
              [this](const std::stop_token& stop) { read(stop); }) {}

std::string CatalogGauges::text() const {
  const std::scoped_lock lock(mutex_);
  return text_;
}

void CatalogGauges::read(const std::stop_token& stop) {
  const auto publish = [this](const std::string& text) {
    const std::scoped_lock lock(mutex_);
    text_ = text;
  };
  try {
    if (!home_) {
      home_.emplace(membership_.address_of(membership_.snapshot()->shards.at(kHomeShard)),
                    metastore::kBriefTimeout, stop);
    }
    Exposition page;
    for (const CatalogGauge& gauge : catalog_gauges()) add_gauge(page, gauge, *home_);
    publish(page.text());
  } catch (const Error&) {
    publish("");
    home_.reset();
    throw;
  }
}

}  // namespace shoal::http
