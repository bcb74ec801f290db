#include "metastore/fleet.h"

#include <fmt/format.h>

#include <thread>

#include "base/error.h"
#include "metastore/recovery.h"

namespace shoal::metastore {
namespace {

constexpr Duration kSettlingInterval{100};
constexpr std::chrono::seconds kSettlingLimit{60};

}  // namespace

void Fleet::add(ShardId id, std::string name, const Address& address) {
  addresses_[id] = address;
  shards_.push_back({id, std::move(name), Connection(address, timeout_)});
}

void Fleet::on_each(const std::function<void(Shard&)>& step) {
  for (Shard& shard : shards_) {
    try {
      step(shard);
    } catch (Error& error) {
      error.set('M', fmt::format("could not {} shard \"{}\": {}", job_, shard.name, error.what()));
      throw;
    }
  }
}

void Fleet::settle_transactions(Shard& shard) const {
  const auto deadline = Clock::now() + kSettlingLimit;
  for (;; std::this_thread::sleep_for(kSettlingInterval)) {
    settle_in_doubt(shard.id, addresses_, {}, {});
    const std::string gid = shard.server.value("SELECT gid FROM shoal.prepared");
    if (gid.empty()) return;
    if (Clock::now() > deadline) {
      throw Error("55006", fmt::format("transaction \"{}\" is still in doubt", gid))
          .hint("End the session that is deciding it, and try again.");
    }
  }
}

}  // namespace shoal::metastore
