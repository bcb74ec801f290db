#include "metastore/heat_watch.h"

#include "base/error.h"

namespace shoal::metastore {
namespace {

constexpr Duration kHeatReportInterval{2000};
constexpr Duration kMeasuringInterval{5000};
constexpr Duration kMeasuringTimeout{10'000};

}  // namespace

HeatWatch::HeatWatch(const Registration& router, catalog::SampleInbox& inbox)
    : router_(router),
      inbox_(inbox),
      reporting_(router.shards().at(kHomeShard), kBriefTimeout),
      recording_(router.shards().at(kHomeShard), kMeasuringTimeout),
      reporter_("report the load", kHeatReportInterval,
                [this](const std::stop_token& stop) { report(stop); }),
      measurer_("measure the shards", kMeasuringInterval,
                [this](const std::stop_token& stop) { measure(stop); }) {}

// Each report replaces the last, so one that is repeated or lost changes no total.
void HeatWatch::report(const std::stop_token& stop) {
  const Clock::time_point now = Clock::now();
  window_.add(inbox_.collect(), std::exchange(collected_at_, now), now);
  if (window_.empty() && !has_reported_) return;
  reporting_.set_limits(kBriefTimeout, stop);
  reporting_.query("SELECT shoal.report_heat($1, $2)",
                   {router_.id, window_.empty() ? "{}" : window_.report(now)});
  has_reported_ = !window_.empty();
}

void HeatWatch::measure(const std::stop_token& stop) {
  recording_.set_limits(kMeasuringTimeout, stop);
  const bool has_turn = recording_.holds("SELECT shoal.measures_shards($1)", {router_.id});
  const Addresses shards = has_turn ? router_.shards() : Addresses();
  std::erase_if(gauges_, [&](const auto& entry) { return !shards.contains(entry.first); });
  for (const auto& [id, address] : shards) {
    Gauge& gauge = gauges_.try_emplace(id, Gauge{{address, kMeasuringTimeout, stop}}).first->second;
    try {
      const Row size = (id == kHomeShard ? recording_ : gauge.shard)
                           .query("SELECT * FROM shoal.measure_shard($1)", {gauge.sampled_bytes})
                           .at(0);
      recording_.query("SELECT shoal.record_size($1, $2, $3)",
                       {std::to_string(id), *size.at(0), size.at(1).value_or("null")});
      if (size[1]) gauge.sampled_bytes = *size[0];
    } catch (const Error& error) {
      // The heartbeats tell of a shard that is down.
      if (!error.sqlstate().starts_with("08") && !error.sqlstate().starts_with("57")) throw;
    }
  }
}

}  // namespace shoal::metastore
