#pragma once

#include <mutex>
#include <optional>
#include <string>

#include "metastore/metastore.h"
#include "metastore/worker.h"

namespace shoal::http {

// The metrics that only the home shard knows. A thread reads them ahead, so that no scrape waits.
class CatalogGauges {
 public:
  explicit CatalogGauges(const metastore::Membership& membership);

  // Empty while they cannot be read.
  std::string text() const;

 private:
  void read(const std::stop_token& stop);

  const metastore::Membership& membership_;
  std::optional<metastore::Connection> home_;
  mutable std::mutex mutex_;  // Guards the next.
  std::string text_;
  metastore::Worker reader_;
};

}  // namespace shoal::http
