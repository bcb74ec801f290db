#pragma once

#include <map>

#include "metastore/heat_window.h"
#include "metastore/presence.h"

namespace shoal::metastore {

// Until it is destroyed, tells home of this router's load, and takes its turn at measuring the
// shards' sizes. See sql/heat_reports.sql.
class HeatWatch {
 public:
  HeatWatch(const Registration& router, catalog::SampleInbox& inbox);

 private:
  struct Gauge {
    Connection shard;
    std::string sampled_bytes = "0";  // Its size when its keys were last sampled.
  };

  void report(const std::stop_token& stop);
  void measure(const std::stop_token& stop);

  const Registration& router_;
  catalog::SampleInbox& inbox_;

  HeatWindow window_;
  Clock::time_point collected_at_ = Clock::now();
  bool has_reported_ = false;  // Home has a report that is not empty.
  Connection reporting_;

  Connection recording_;
  std::map<ShardId, Gauge> gauges_;

  Worker reporter_;
  Worker measurer_;
};

}  // namespace shoal::metastore
