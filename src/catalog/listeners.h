#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

namespace shoal::catalog {

// A router's sessions that LISTEN, which must reach a new shard before it is put to use, and leave
// a removed one. Any thread may call.
class Listeners {
 public:
  // Notes that `session` follows this Catalog::roster. Says whether it was waited for in vain.
  bool report(const void* session, std::size_t roster, std::function<void()> wake);
  void remove(const void* session);
  // Wakes those that follow an earlier roster, and waits for their reports.
  void await(std::size_t roster, std::chrono::milliseconds limit);

 private:
  struct Listener {
    std::size_t roster = 0;
    std::function<void()> wake;
    bool late = false;
  };

  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<const void*, Listener> listeners_;
};

}  // namespace shoal::catalog
