#include "jobs/deputies.h"

#include <fmt/format.h>

#include <atomic>

#include "auth/scram.h"
#include "base/error.h"
#include "mirror/crew.h"
#include "mirror/together.h"

namespace shoal::jobs {
namespace {

constexpr auto kLongestIdleDeputy = std::chrono::minutes(10);
constexpr auto kDismissalInterval = std::chrono::minutes(1);

}  // namespace

metastore::Connection Deputies::lend(const Principal& principal) {
  const std::scoped_lock lock(mutex_);
  Deputy& deputy = deputies_[principal.oid];
  ++deputy.lent;
  if (!deputy.is_appointed && !principal.oid.empty()) appoint(deputy, principal.role);
  if (deputy.idle.empty()) {
    metastore::Connection session(address_for(deputy), mirror::kNoTimeout, stop_);
    session.never_reconnect();
    return session;
  }
  metastore::Connection session = std::move(deputy.idle.back());
  deputy.idle.pop_back();
  return session;
}

void Deputies::take_back(const Principal& principal,
                         std::optional<metastore::Connection> clean_session, bool is_doubted) {
  const std::scoped_lock lock(mutex_);
  Deputy& deputy = deputies_.at(principal.oid);
  --deputy.lent;
  deputy.used_at = metastore::Clock::now();
  if (is_doubted) deputy.is_appointed = false;
  if (clean_session) deputy.idle.push_back(std::move(*clean_session));
}

// Home is last, since a deputy there is what brings a router back to this.
void Deputies::dismiss_idle() {
  const auto now = metastore::Clock::now();
  if (now < next_dismissal_) return;
  next_dismissal_ = now + kDismissalInterval;
  const std::scoped_lock lock(mutex_);
  std::erase_if(deputies_, [now](const auto& entry) {
    return entry.second.lent == 0 && entry.second.used_at + kLongestIdleDeputy < now;
  });
  std::vector<std::string> names;
  for (const auto& [oid, deputy] : deputies_)
    if (!deputy.name.empty()) names.push_back(deputy.name);
  const std::string kept = fmt::format("{{{}}}", fmt::join(names, ","));
  metastore::Connection home = connect(membership_.snapshot()->shards.at(kHomeShard));
  if (!home.holds("SELECT true FROM shoal.deputy WHERE name <> ALL ($1)", {kept})) return;
  const auto dismiss = [&kept](metastore::Connection& shard) {
    shard.query("SELECT shoal.dismiss_deputies($1)", {kept});
  };
  if (on_other_shards(dismiss)) dismiss(home);
}

// A shard that is missed refuses the deputy later, which casts doubt on it.
void Deputies::appoint(Deputy& deputy, const std::string& role) {
  metastore::Connection home = connect(membership_.snapshot()->shards.at(kHomeShard));
  if (deputy.name.empty()) {
    deputy.name = home.value("SELECT shoal.new_deputy_name()");
    deputy.password = auth::random_nonce();
    deputy.verifier = auth::make_verifier(deputy.password);
  }
  const auto appoint_on = [&](metastore::Connection& shard) {
    shard.query("SELECT shoal.appoint_deputy($1, $2, $3)", {deputy.name, deputy.verifier, role});
  };
  appoint_on(home);
  on_other_shards(appoint_on);
  deputy.is_appointed = true;
}

metastore::Address Deputies::address_for(const Deputy& deputy) const {
  const catalog::Snapshot catalog = membership_.snapshot();
  metastore::Options home = membership_.address_of(catalog->shards.at(kHomeShard)).options;
  if (deputy.name.empty())
    return door_.address_for(catalog->database, home["user"], home["password"]);
  return door_.address_for(catalog->database, deputy.name, deputy.password);
}

metastore::Connection Deputies::connect(const catalog::Shard& shard) const {
  return {membership_.address_of(shard), metastore::kBriefTimeout, stop_};
}

// Says whether it succeeded on all.
bool Deputies::on_other_shards(const std::function<void(metastore::Connection&)>& work) const {
  const catalog::Snapshot catalog = membership_.snapshot();
  std::atomic<bool> is_complete = true;
  mirror::together(catalog->all_shards(), [&](ShardId id) {
    if (id == kHomeShard) return;
    try {
      metastore::Connection shard = connect(catalog->shards.at(id));
      work(shard);
    } catch (const Error&) {
      is_complete = false;
    }
  });
  return is_complete;
}

}  // namespace shoal::jobs
