#include "http/sessions.h"

#include <algorithm>

#include "auth/crypto.h"
#include "auth/scram.h"

namespace shoal::http {
namespace {

constexpr std::size_t kMostSessions = 1024;
constexpr std::ptrdiff_t kMostSessionsOfRole = 16;
constexpr std::size_t kSecretBytes = 24;
constexpr auto kLongestUnused = std::chrono::minutes(30);

}  // namespace

void Sessions::add(const std::shared_ptr<Session>& session) {
  session->cookie = auth::to_base64(auth::random_bytes(kSecretBytes));
  session->token = auth::to_base64(auth::random_bytes(kSecretBytes));
  const auto has_same_role = [&](const auto& other) { return other->role == session->role; };
  const std::scoped_lock lock(mutex_);
  if (std::ranges::count_if(sessions_, has_same_role) >= kMostSessionsOfRole) {
    sessions_.erase(std::ranges::find_if(sessions_, has_same_role));
  } else if (sessions_.size() >= kMostSessions) {
    sessions_.pop_front();
  }
  sessions_.push_back(session);
}

std::shared_ptr<Session> Sessions::find(std::string_view cookie, std::string_view token,
                                        std::chrono::seconds lifetime) {
  end_expired(lifetime);
  const std::scoped_lock lock(mutex_);
  const auto found = std::ranges::find_if(sessions_, [&](const auto& session) {
    return auth::secrets_equal(session->cookie, cookie) &&
           auth::secrets_equal(session->token, token);
  });
  if (found == sessions_.end()) return nullptr;
  (*found)->used_at = Session::Clock::now();
  sessions_.splice(sessions_.end(), sessions_, found);
  return *found;
}

void Sessions::end(const Session& session) {
  const std::scoped_lock lock(mutex_);
  sessions_.remove_if([&](const auto& listed) { return listed.get() == &session; });
}

void Sessions::end_expired(std::chrono::seconds lifetime) {
  const auto now = Session::Clock::now();
  const std::scoped_lock lock(mutex_);
  sessions_.remove_if([&](const auto& session) {
    return now - session->begun_at > lifetime || now - session->used_at > kLongestUnused;
  });
}

}  // namespace shoal::http
