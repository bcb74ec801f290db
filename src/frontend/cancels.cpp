#include "frontend/cancels.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "auth/crypto.h"
#include "auth/scram.h"
#include "base/bytes.h"

namespace shoal::frontend {
namespace {

constexpr std::size_t kMostStrayCancels = 500;
// So that one key, sent again and again, does not crowd out the others.
constexpr int kMostStraysOfOneKey = 2;

std::uint32_t signed_secret(std::uint32_t process, std::uint32_t random,
                            std::string_view cluster_secret) {
  const auto signature = auth::hmac(cluster_secret, fmt::format("cancel {} {}", process, random));
  return random << 16 | load_big<std::uint16_t>(signature.data());
}

}  // namespace

CancelKey CancelKey::issue(std::uint32_t process, std::string_view cluster_secret) {
  const auto random = load_big<std::uint16_t>(auth::random_bytes(2).data());
  return {process, signed_secret(process, random, cluster_secret)};
}

bool CancelKey::is_signed_with(std::string_view cluster_secret) const {
  return secret == signed_secret(process, secret >> 16, cluster_secret);
}

void StrayCancels::add(std::shared_ptr<Cancel> request) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(under_way_, [](const auto& entry) { return entry.second.expired(); });
  const auto has_same_key = [&](const auto& entry) { return entry.first == request->key; };
  if (under_way_.size() >= kMostStrayCancels ||
      std::ranges::count_if(under_way_, has_same_key) >= kMostStraysOfOneKey) {
    return;
  }
  under_way_.emplace_back(request->key, request);
  waiting_.push_back(std::move(request));
  added_.notify_one();
}

std::vector<std::shared_ptr<Cancel>> StrayCancels::take(std::chrono::milliseconds longest_wait,
                                                        const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  added_.wait_for(lock, stop, longest_wait, [this] { return !waiting_.empty(); });
  return std::exchange(waiting_, {});
}

}  // namespace shoal::frontend
