#include "backend/account.h"

#include <fmt/core.h>

#include "backend/cluster.h"
#include "backend/outage.h"
#include "base/text.h"

namespace shoal::backend {
namespace {

using namespace std::chrono_literals;

constexpr auto kRetryWhenFull = 50ms;
constexpr std::size_t kMostGreetings = 1024;

// Reported, but no session can change them.
bool is_server_fact(std::string_view name) {
  return name == "server_version" || name == "server_encoding" || name == "integer_datetimes" ||
         name == "in_hot_standby";
}

Error connection_failure(const Error& cause, const catalog::Shard& shard) {
  Error error = cause;
  error.set('M', fmt::format("could not connect to shard \"{}\": {}", shard.name, cause.what()));
  if (cause.sqlstate() == "0A000") error.set('C', "57P03");  // A standby refuses READ WRITE.
  if (cause.sqlstate() == "28P01") {
    error.set('H',
              "Log in again if the password has changed. Otherwise set the password through "
              "a router, so that every shard stores the same verifier.");
  }
  return std::move(error.severity("ERROR"));
}

// Gives `home` a value for each of Shoal's settings that the client has not asked for: the role's
// or the database's, or the default. PostgreSQL too passes over a stored value that is bad.
Task<> define_own_settings(Connection& home, const Settings& requested) {
  std::vector<std::string> names;
  names.reserve(kOwnSettings.size());
  for (const OwnSetting& setting : kOwnSettings) names.emplace_back(setting.name);
  Settings values = co_await read_settings(home, names);
  for (const auto& [name, default_value] : kOwnSettings) {
    home.note_setting(name);
    auto& value = values[std::string(name)];
    try {
      RouterSettings().set(name, value.value_or(""));
    } catch (const Error&) {
      if (requested.contains(name)) throw;
      value = default_value;
    }
  }
  co_await home.query(set_config_sql(values, false));
}

}  // namespace

Account::Account(Cluster& cluster, std::string role, Oid role_oid)
    : cluster_(cluster), role_(std::move(role)), role_oid_(role_oid), gate_(cluster.limits()) {}

const std::shared_ptr<Pool>& Account::pool_of(const catalog::Shard& shard) {
  if (pools_.size() <= shard.id) pools_.resize(shard.id + 1);
  auto& pool = pools_[shard.id];
  const catalog::ShardServers* servers = cluster_.servers_of(shard.id);
  if (servers == nullptr) {
    if (!pool || pool->url != shard.url || pool->target.tenure)
      pool = std::make_shared<Pool>(shard.url, Target(cluster_.control().endpoint(shard)));
  } else if (const auto& tenure = servers->tenure; !tenure) {
    throw servers->lack_of_primary(shard.name);
  } else if (!pool || pool->target.tenure != tenure) {
    pool = std::make_shared<Pool>(tenure->server.url, Target(tenure->server.endpoint, tenure));
  }
  return pool;
}

const std::shared_ptr<Pool>& Account::pool_of(Replica& replica) {
  if (!replica.pool) {
    const catalog::Server& server = replica.server;
    replica.pool = std::make_shared<Pool>(
        server.url, Target(server.endpoint, std::make_shared<catalog::Tenure>(server, "")));
  }
  return replica.pool;
}

ReplicaWatch& Account::replicas_of(ShardId shard) {
  return replicas_.try_emplace(shard, *this, shard).first->second;
}

void Account::for_each_pool(const std::function<void(ShardId, Pool&)>& visit) {
  for (std::size_t shard = 0; shard < pools_.size(); ++shard) {
    if (pools_[shard]) visit(static_cast<ShardId>(shard), *pools_[shard]);
  }
  for (const auto& [shard, watch] : replicas_) {
    for (const ReplicaPtr& replica : watch.replicas()) {
      if (replica->pool) visit(shard, *replica->pool);
    }
  }
}

Task<Lease> Account::borrow(Borrower& borrower, const catalog::Shard& shard, Wish wish) {
  auto pool = wish.replica != nullptr ? pool_of(*wish.replica) : pool_of(shard);
  auto connection = pool->take(wish);
  if (!connection) connection = co_await take_or_open(borrower, shard, *pool, wish);
  connection->lend_to(&borrower);
  Lease lease(std::move(pool), std::move(connection));
  if (borrower.is_left_behind()) throw Error(kStalePlan, "keys have moved to other shards");
  if (wish.profile && lease->profile != wish.profile) {
    co_await apply_settings(*lease, wish.profile->settings);
    lease->profile = wish.profile;
  }
  co_return lease;
}

// While the server is full, idle connections elsewhere are closed, or one here becomes free.
Task<std::unique_ptr<Connection>> Account::take_or_open(Borrower& borrower,
                                                        const catalog::Shard& shard, Pool& pool,
                                                        const Wish& wish) {
  const net::Alarm deadline(borrower.signal, cluster_.limits().pool_timeout);

  for (;;) {
    try {
      co_return co_await open(borrower, shard, pool, wish.replica != nullptr);
    } catch (const Error& error) {
      if (error.sqlstate() != "53300" || deadline.rung()) throw;
    }
    if (auto connection = pool.take(wish)) co_return connection;
    cluster_.make_room_on(shard.id);
    for (const net::Alarm pause(borrower.signal, kRetryWhenFull); !pause.rung();) {
      co_await borrower.signal.wait();
      borrower.throw_if_interrupted();
    }
    if (auto connection = pool.take(wish)) co_return connection;
  }
}

Task<std::unique_ptr<Connection>> Account::open(Borrower& borrower, const catalog::Shard& shard,
                                                Pool& pool, bool is_replica) {
  const auto epoch = pool.epoch();
  std::unique_ptr<Connection> connection;
  Row fence;
  try {
    const auto keys = cluster_.keys().find(role_oid_);
    connection = std::make_unique<Connection>(
        co_await dial(borrower.signal, pool.target, role_, keys), shard.id, shard.name, borrower);
    connection->epoch = epoch;
    if (is_replica) co_return connection;
    connection->send_quietly("BEGIN READ WRITE ISOLATION LEVEL READ COMMITTED");
    if (const auto& tenure = pool.target.tenure)
      connection->send_quietly(fmt::format("SELECT shoal.require_reign('{}')", tenure->reign));
    auto& control = cluster_.control();
    // In one exchange: a router that froze halfway would have a backend that nobody can see.
    connection->queue_call(
        {"SELECT shoal.attach($1, $2, $3)"},
        {control.secret(), control.router_id(), std::to_string(control.format())});
    connection->queue_call({"COMMIT AND CHAIN"});
    connection->queue_call({"SELECT * FROM shoal.read_fence()"});
    connection->send_call("COMMIT");
    fence = std::move((co_await connection->own_rows()).at(1));
  } catch (const Error& error) {
    throw connection_failure(error, shard);
  }
  auto& oldest_valid = cluster_.epochs.oldest_valid;
  oldest_valid = std::max<std::int64_t>(oldest_valid, std::stoll(*fence.at(1)));
  // A router that was frozen has lost its connections, and learns here what it has missed.
  if (std::stoll(*fence.at(0)) > cluster_.catalog()->version) {
    co_await cluster_.refresh();
  }
  co_return connection;
}

Task<std::shared_ptr<const Greeting>> Account::greet(Borrower& borrower, Settings requested) {
  const std::int64_t roles_version = cluster_.catalog()->roles_version;
  if (const auto found = greetings_.find(requested); found != greetings_.end()) {
    co_return found->second;
  }
  // They will be needed if home goes down.
  if (!requested.empty() && !greetings_.contains({}) && !cluster_.is_down(kHomeShard))
    co_await greet(borrower, {});

  std::optional<Greeting> greeting;
  for (Outage outage(cluster_, borrower, kHomeShard); !greeting;) {
    if (!cluster_.keys().find_defaults(role_oid_, roles_version)) co_await outage.await_end();
    std::optional<Error> failure;
    try {
      greeting = co_await read_greeting(borrower, requested);
    } catch (Error& error) {
      failure = std::move(error);
    }
    if (failure) co_await outage.pause_after(std::move(*failure));
  }
  if (requested.empty())
    cluster_.keys().remember_defaults(role_oid_, roles_version, greeting->profile->settings);
  if (greetings_.size() >= kMostGreetings) greetings_.clear();
  co_return greetings_[std::move(requested)] = std::make_shared<Greeting>(std::move(*greeting));
}

// While home is down, another shard stands in, and is given home's defaults.
Task<Greeting> Account::read_greeting(Borrower& borrower, const Settings& requested) {
  const auto catalog = cluster_.catalog();
  const auto defaults = cluster_.keys().find_defaults(role_oid_, catalog->roles_version);
  const ShardId shard = defaults ? cluster_.home_or_stand_in() : kHomeShard;
  const auto pass = co_await gate_.enter(borrower);
  const auto home = co_await borrow(borrower, catalog->shards[shard], {});
  home->profile = nullptr;
  if (defaults && shard != kHomeShard) {
    co_await apply_settings(*home, *defaults);
    co_await add_settings(*home, requested);
  } else {
    co_await apply_settings(*home, requested);
  }
  co_await define_own_settings(*home, requested);

  std::vector<std::string> names{"role",
                                 "search_path",
                                 "default_transaction_isolation",
                                 "client_min_messages",
                                 "lock_timeout",
                                 std::string(kStatementTimeout)};
  for (const OwnSetting& setting : kOwnSettings) names.emplace_back(setting.name);
  for (const auto& [name, value] : requested) names.push_back(name);
  for (const auto& [name, value] : home->link().parameters) {
    if (!is_server_fact(name)) names.push_back(lowercase(name));
  }
  Settings settings;
  co_await show_settings(*home, names, settings);
  home->profile = intern(std::move(settings));
  co_return Greeting{home->profile, home->link().parameters};
}

ProfilePtr Account::intern(Settings settings) {
  auto& known = profiles_[settings];
  auto profile = known.lock();
  if (!profile) known = profile = std::make_shared<Profile>(std::move(settings));
  return profile;
}

void Account::close_idle(net::Clock::time_point idle_since, std::optional<ShardId> only) {
  for_each_pool([&](ShardId shard, Pool& pool) {
    if (only.value_or(shard) == shard) pool.close_idle(idle_since);
  });
  // A reload of the home shard's configuration may have changed the defaults.
  std::erase_if(greetings_,
                [&](const auto& entry) { return !only && entry.second->read_at <= idle_since; });
  std::erase_if(profiles_, [](const auto& entry) { return entry.second.expired(); });
}

void Account::retire_connections() {
  for_each_pool([](ShardId, Pool& pool) { pool.retire_all(); });
  greetings_.clear();
}

}  // namespace shoal::backend
