#include "http/metrics.h"

#include "http/exposition.h"
#include "http/health.h"

namespace shoal::http {
namespace {

void add_to(Meter& sum, const Meter& part) {
  sum.add(part.value());
}

void add_to(Histogram& sum, const Histogram& part) {
  for (std::size_t i = 0; i < sum.buckets.size(); ++i) add_to(sum.buckets[i], part.buckets[i]);
  add_to(sum.microseconds, part.microseconds);
}

class MetricsPage : public Exposition {
 public:
  explicit MetricsPage(const catalog::Control& control) : shards_(health_of(control)) {}

  void add_clients() {
    family("shoal_clients", "gauge", "Clients that are logged in.");
    add_total({}, &Meters::clients);
    family("shoal_logins_total", "counter", "Logins that have succeeded.");
    add_total({}, &Meters::logins);
    family("shoal_errors_total", "counter", "Errors sent to clients, by their SQLSTATE's class.");
    for (std::size_t i = 0; i < Meters::kErrorClasses.size(); ++i) {
      add_sum<Meter>({{"class", std::string(Meters::kErrorClasses[i])}},
                     [i](const Meters& meters) { return &meters.errors[i]; });
    }
    family("shoal_statement_duration_seconds", "histogram", "Clients' statements, by tier.");
    for (std::size_t tier = 0; tier < std::tuple_size_v<decltype(Meters::statements)>; ++tier) {
      add_sum<Histogram>({{"tier", tier == 0 ? "none" : std::to_string(tier)}},
                         [tier](const Meters& meters) { return &meters.statements[tier]; });
    }
  }

  void add_commits() {
    family("shoal_commits_total", "counter", "Transactions that wrote and committed.");
    add_total({{"protocol", "one_phase"}}, &Meters::one_phase_commits);
    add_total({{"protocol", "two_phase"}}, &Meters::two_phase_commits);
    family("shoal_unknown_commits_total", "counter", "Commits whose answer was lost.");
    add_total({}, &Meters::doubtful_commits);
    family("shoal_in_doubt_transactions", "gauge", "Transactions prepared for over 2 s.");
    add_by_shard(&ShardMeters::in_doubt);
    family("shoal_recovered_transactions_total", "counter", "In-doubt transactions settled here.");
    add_total({{"outcome", "committed"}}, &Meters::recovered_commits);
    add_total({{"outcome", "rolled_back"}}, &Meters::recovered_rollbacks);
  }

  void add_pools() {
    family("shoal_pool_running_transactions", "gauge", "Transactions that have a place in a pool.");
    add_total({}, &Meters::running_transactions);
    family("shoal_pool_waiting_transactions", "gauge", "Transactions that queue for a place.");
    add_total({}, &Meters::waiting_transactions);
    family("shoal_pool_wait_seconds", "histogram", "The waits of those that had to queue.");
    add_total({}, &Meters::pool_waits);
    family("shoal_pool_connections", "gauge", "Open connections to a shard's servers.");
    add_by_shard(&ShardMeters::connections);
    family("shoal_pool_busy_connections", "gauge", "Connections that are in use.");
    add_by_shard(&ShardMeters::lent_connections);
    family("shoal_pool_opened_connections_total", "counter", "Connections that were opened.");
    add_by_shard(&ShardMeters::opened_connections);
  }

  void add_shards() {
    family("shoal_shard_round_trip_seconds", "histogram", "From a request to its answer's end.");
    add_by_shard(&ShardMeters::round_trips);
    family("shoal_shard_up", "gauge", "1 if the shard's primary answers this router.");
    for (const ShardHealth& shard : shards_) add({{"shard", shard.name}}, shard.is_up ? 1 : 0);
    family("shoal_shard_failovers_total", "counter", "Promotions that this router has followed.");
    for (const ShardHealth& shard : shards_)
      add({{"shard", shard.name}}, static_cast<double>(shard.failovers));
    family("shoal_replica_up", "gauge", "1 if the replica answers and follows its primary.");
    add_by_replica([](const auto& replica) { return std::optional(replica.follows); });
    family("shoal_replica_lag_bytes", "gauge", "Log that a replica has yet to replay.");
    add_by_replica([](const auto& replica) { return replica.lag_bytes; });
  }

 private:
  // `part_of` gives a thread's meter, or null.
  template <typename Kind>
  void add_sum(const Labels& labels, const std::function<const Kind*(const Meters&)>& part_of) {
    Kind sum;
    Meters::visit_all([&](const Meters& meters) {
      if (const Kind* part = part_of(meters)) add_to(sum, *part);
    });
    add(labels, sum);
  }

  template <typename Kind>
  void add_total(const Labels& labels, Kind Meters::* field) {
    add_sum<Kind>(labels, [field](const Meters& meters) { return &(meters.*field); });
  }

  template <typename Kind>
  void add_by_shard(Kind ShardMeters::* field) {
    for (const ShardHealth& shard : shards_) {
      add_sum<Kind>({{"shard", shard.name}}, [&](const Meters& meters) {
        const ShardMeters* found = meters.find_shard(shard.id);
        return found != nullptr ? &(found->*field) : nullptr;
      });
    }
  }

  void add_by_replica(const auto& figure_of) {
    for (const ShardHealth& shard : shards_) {
      for (const ShardHealth::Replica& replica : shard.replicas) {
        if (const auto figure = figure_of(replica))
          add({{"shard", shard.name}, {"replica", replica.address}}, static_cast<double>(*figure));
      }
    }
  }

  const std::vector<ShardHealth> shards_;
};

}  // namespace

std::string metrics_page(const frontend::Router& router, const catalog::Control& control,
                         const CatalogGauges& gauges) {
  MetricsPage page(control);
  page.family("shoal_build_info", "gauge", "The router's version.")
      .add({{"version", SHOAL_VERSION}}, 1);
  page.family("shoal_draining", "gauge", "1 if the router takes no new clients.")
      .add({}, router.draining() ? 1 : 0);
  page.family("shoal_max_clients", "gauge", "The setting max_clients.")
      .add({}, static_cast<double>(router.config()->max_clients));
  page.add_clients();
  page.add_commits();
  page.add_pools();
  page.add_shards();
  const std::string from_home = gauges.text();
  page.family("shoal_catalog_up", "gauge", "1 if the home shard's metrics could be read.")
      .add({}, from_home.empty() ? 0 : 1);
  return page.text() + from_home;
}

}  // namespace shoal::http
