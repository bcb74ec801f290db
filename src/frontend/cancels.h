#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string_view>
#include <vector>

namespace shoal::frontend {

// What a client needs to cancel its session's statement. The process id names the thread too. Half
// of the secret is random and half is a signature, by which any router can drop most forged keys.
struct CancelKey {
  static CancelKey issue(std::uint32_t process, std::string_view cluster_secret);
  bool is_signed_with(std::string_view cluster_secret) const;

  bool operator==(const CancelKey&) const = default;

  std::uint32_t process = 0;
  std::uint32_t secret = 0;
};

// Held until the shards have acted on it. The requester's connection stays open that long, since
// its closing tells the client that its next statement is safe.
struct Cancel {
  const CancelKey key;
  const bool is_from_router;
  std::atomic<bool> has_found_session = false;
};

// Requests for sessions that this router does not have. Any thread may call.
class StrayCancels {
 public:
  // Drops the request if too many are under way.
  void add(std::shared_ptr<Cancel> request);
  std::vector<std::shared_ptr<Cancel>> take(std::chrono::milliseconds longest_wait,
                                            const std::stop_token& stop);

 private:
  std::mutex mutex_;
  std::condition_variable_any added_;
  std::vector<std::shared_ptr<Cancel>> waiting_;
  std::vector<std::pair<CancelKey, std::weak_ptr<Cancel>>> under_way_;
};

}  // namespace shoal::frontend
