#include "backend/pool.h"

#include <algorithm>

namespace shoal::backend {
namespace {

constexpr std::size_t kSpareConnections = 4;
constexpr auto kCurrvalGrace = std::chrono::seconds(1);

// An idle server speaks only to say that it is closing the connection.
bool is_alive(Connection& connection) {
  try {
    return !connection.poll();
  } catch (const Error&) {
    return false;
  }
}

// A custom setting that was ever defined reads as '', where a new session would read NULL.
bool shows_foreign_setting(const Connection& connection, const Wish& wish) {
  return std::ranges::any_of(connection.custom_settings, [&](const std::string& name) {
    return !std::ranges::binary_search(wish.profile->custom_names, name) &&
           std::ranges::find(wish.will_define, name) == wish.will_define.end();
  });
}

bool refuses_temp_buffers(const Connection& connection, const Wish& wish) {
  return connection.used_temporary_tables &&
         (wish.profile->settings.contains(kTempBuffers) ||
          std::ranges::find(wish.will_define, kTempBuffers) != wish.will_define.end());
}

// Higher is better; 0 will not do. Those with more custom settings go first, as they suit fewer.
std::size_t suitability(const Connection& connection, const Wish& wish, bool spare_currvals) {
  if (!wish.profile) {
    const bool is_for_batches = std::ranges::count(connection.custom_settings, kForBatches) > 0;
    return connection.used_temporary_tables || is_for_batches ? 0 : 1;
  }
  if (shows_foreign_setting(connection, wish) || refuses_temp_buffers(connection, wish)) return 0;
  // Its last user could never have it back, to ask for currval.
  if (connection.sequence_user != 0 && wish.profile->settings.contains(kForBatches)) return 0;
  std::size_t score =
      1 + (connection.profile == wish.profile ? 1 : 0) + 2 * connection.custom_settings.size();
  if (!wish.sequence_user || connection.sequence_user == 0) return score;
  if (connection.sequence_user == wish.sequence_user) return SIZE_MAX;
  // Its last user may be about to ask for currval.
  return spare_currvals && net::Clock::now() - connection.idle_since < kCurrvalGrace ? 0 : score;
}

}  // namespace

std::unique_ptr<Connection> Pool::take(const Wish& wish) {
  const bool any_match_will_do = !wish.sequence_user && wish.will_define.empty();
  for (;;) {
    std::size_t best = 0, best_score = 0;
    for (std::size_t i = idle_.size(); i-- > 0;) {
      const std::size_t score = suitability(*idle_[i], wish, idle_.size() < kSpareConnections);
      // Of equals the warmest, unless taking it would wipe out a currval.
      if (score < best_score || (score == best_score && !wish.sequence_user)) continue;
      best = i;
      best_score = score;
      if (any_match_will_do && score > 0 && idle_[i]->profile == wish.profile) break;
    }
    if (best_score == 0) break;
    auto connection = std::move(idle_[best]);
    idle_.erase(idle_.begin() + static_cast<std::ptrdiff_t>(best));
    if (is_alive(*connection)) return connection;
  }
  if (idle_.size() > kSpareConnections) idle_.erase(idle_.begin());  // A new one takes its place.
  return nullptr;
}

void Pool::give_back(std::unique_ptr<Connection> connection) {
  if (!connection->reusable() || connection->epoch != epoch_) return;
  connection->lend_to(nullptr);
  connection->notifications.clear();
  connection->stream().release_memory();
  connection->idle_since = net::Clock::now();
  idle_.push_back(std::move(connection));
}

void Pool::close_idle(net::Clock::time_point idle_since) {
  std::erase_if(idle_, [&](const auto& connection) {
    return connection->idle_since <= idle_since || !is_alive(*connection);
  });
}

void Pool::retire_all() {
  idle_.clear();
  ++epoch_;
}

}  // namespace shoal::backend
