#include "metastore/entrance.h"

#include <algorithm>
#include <boost/algorithm/string/split.hpp>

#include "base/error.h"

namespace shoal::metastore {
namespace {

constexpr Duration kTimeForOneOfSeveral{3000};

// libpq would try them in turn itself, but never passes over a frozen one unless it may block.
std::vector<Options> split_hosts(const Options& given) {
  std::map<std::string, std::vector<std::string>> lists;
  std::size_t count = 1;
  for (const char* keyword : {"host", "hostaddr", "port"}) {
    if (!given.contains(keyword)) continue;
    boost::split(lists[keyword], given.at(keyword), [](char c) { return c == ','; });
    count = std::max(count, lists[keyword].size());
  }
  std::vector<Options> hosts(count, given);
  for (const auto& [keyword, list] : lists) {
    if (keyword == "port" && list.size() == 1) continue;
    if (list.size() != count) return {given};  // For libpq to refuse.
    for (std::size_t i = 0; i < count; ++i) hosts[i][keyword] = list[i];
  }
  return hosts;
}

std::string name_place(const Options& options) {
  const catalog::Endpoint where = place_of(options);
  return format_options({{"host", where.host}, {"port", where.port}});
}

std::vector<std::string> urls_of(const catalog::Shard& shard) {
  std::vector<std::string> urls{shard.url};
  urls.insert(urls.end(), shard.replicas.begin(), shard.replicas.end());
  return urls;
}

}  // namespace

Entrance::Entrance(const std::string& url) : hosts_(split_hosts(parse_options(url))) {
  std::exception_ptr failure;
  auto chosen = hosts_.end();
  for (auto host = hosts_.begin(); host != hosts_.end(); ++host) {
    (*host)["target_session_attrs"] = "any";
    try {
      Connection server({.options = *host},
                        hosts_.size() > 1 ? kTimeForOneOfSeveral : kLongTimeout);
      const bool is_standby = server.holds("SELECT pg_is_in_recovery()");
      has_standby_ |= is_standby;
      if (is_standby && connection_) continue;
      connection_ = std::move(server);
      chosen = host;
      if (!is_standby) break;
    } catch (const Error&) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (!connection_) std::rethrow_exception(failure);
  hosts_.erase(chosen);
  connection_->set_limits(kLongTimeout, {});
  reached_ = connection_->resolved_options();
}

std::vector<catalog::Shard> Entrance::read_shards() {
  std::vector<catalog::Shard> shards;
  for (const Row& row : connection_->query(
           "SELECT shard, name, url, was_added FROM shoal.server ORDER BY shard, was_added, url")) {
    if (row[3] == "t") {
      shards.back().replicas.push_back(*row[2]);
    } else {
      shards.push_back(
          {.id = static_cast<ShardId>(std::stoi(*row[0])), .name = *row[1], .url = *row[2]});
    }
  }
  return shards;
}

ServerWatch::Listings Entrance::list_servers(std::span<const catalog::Shard> shards) {
  ServerWatch::Listings listings;
  for (const catalog::Shard& shard : shards) {
    if (shard.id == kHomeShard) {
      listings[shard.id] = list_home(shard);
    } else if (!shard.is_removed) {
      listings[shard.id].name = shard.name;
      for (const std::string& url : urls_of(shard))
        listings[shard.id].servers.emplace_back(url, address_at(url));
    }
  }
  return listings;
}

ServerWatch::Listing Entrance::list_home(const catalog::Shard& home) {
  std::map<std::string, std::string> listed;  // From places to URLs.
  for (const std::string& url : urls_of(home)) listed[name_place(address_at(url).options)] = url;
  has_standby_ |= !home.replicas.empty();

  ServerWatch::Listing listing{.name = home.name};
  std::vector<Options> doors{reached_};
  doors.insert(doors.end(), hosts_.begin(), hosts_.end());
  for (Options& door : doors) {
    door["target_session_attrs"] = "any";
    const std::string place = name_place(door);
    if (auto own = listed.extract(place)) {
      listed_places_.insert(place);
      listing.servers.emplace_back(own.mapped(), Address{.options = door});
    } else if (!listed_places_.contains(place)) {  // Or it has been removed.
      listing.servers.emplace_back(place, Address{.options = door});
    }
  }
  // Otherwise the URL that "shoal init" was given need mean nothing where this router runs.
  if (has_standby_ || listing.servers.empty()) {
    for (const auto& [place, url] : listed) listing.servers.emplace_back(url, address_at(url));
  }
  return listing;
}

}  // namespace shoal::metastore
