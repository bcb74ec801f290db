#pragma once

#include <atomic>
#include <chrono>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

namespace shoal::http {

// A browser's login. Each of its requests logs in to the router afresh.
struct Session {
  using Clock = std::chrono::steady_clock;

  std::string role;
  std::string password;
  std::optional<std::string> verifier;  // As it was at the login.
  // A request needs both. Scripts cannot read the first, and other sites cannot send the second.
  std::string cookie, token;
  Clock::time_point begun_at = Clock::now(), used_at = begun_at;
  std::atomic<bool> may_see_shards = false;  // When the home shard was last asked.
};

// Any thread may call.
class Sessions {
 public:
  // Draws its secrets. Past a limit, the session that has been unused for longest ends.
  void add(const std::shared_ptr<Session>& session);
  // Null if there is none, or it is older than `lifetime` or has long been unused.
  std::shared_ptr<Session> find(std::string_view cookie, std::string_view token,
                                std::chrono::seconds lifetime);
  void end(const Session& session);
  // So that no password is kept for longer than it is of use.
  void end_expired(std::chrono::seconds lifetime);

 private:
  std::mutex mutex_;
  std::list<std::shared_ptr<Session>> sessions_;  // Longest unused first.
};

}  // namespace shoal::http
