#include "backend/outage.h"

namespace shoal::backend {
namespace {

constexpr auto kOutagePoll = std::chrono::milliseconds(25);
constexpr auto kRedialPause = std::chrono::milliseconds(100);
// The watch may not have seen yet that the shard is back.
constexpr auto kTimeForNews = std::chrono::milliseconds(400);

bool shows_outage(const Error& error) {
  return error.sqlstate().starts_with("08") || error.sqlstate().starts_with("57P");
}

}  // namespace

Task<> Outage::await_end() {
  for (;;) {
    const catalog::ShardServers* servers = cluster_.servers_of(shard_);
    if (servers == nullptr || !servers->down_since) co_return;
    const auto limit = cluster_.control().topology.failover_timeout(*servers);
    const auto now = net::Clock::now();
    if (now - *servers->down_since > limit && now - since_ > kTimeForNews)
      throw servers->lack_of_primary(cluster_.catalog()->shards.at(shard_).name);
    co_await pause(kOutagePoll);
  }
}

// The watch may not have noticed yet, or may reach a server that this thread cannot.
Task<> Outage::pause_after(Error failure) {
  const catalog::ShardServers* servers = cluster_.servers_of(shard_);
  if (!shows_outage(failure) || borrower_.evicted || servers == nullptr ||
      net::Clock::now() - since_ > cluster_.control().topology.failover_timeout(*servers)) {
    throw std::move(failure);
  }
  co_await pause(kRedialPause);
}

Task<> Outage::pause(net::Clock::duration time) {
  co_await borrower_.sleep_for(time);
  if (timeout_.count() > 0 && net::Clock::now() - since_ > timeout_) throw Borrower::timeout();
}

}  // namespace shoal::backend
