#include "metastore/wait_graph.h"

#include <fmt/format.h>

#include <deque>
#include <optional>
#include <ranges>
#include <vector>

namespace shoal::metastore {
namespace {

// Its nodes are waiting backends. An arc leads to the blocker, if that waits too, and to the
// backends of the blocker's session that wait on other shards.
class WaitGraph {
 public:
  explicit WaitGraph(const LockWaits& waits) {
    std::map<std::pair<ShardId, std::string>, std::size_t> by_pid;
    for (const LockWait& wait : waits) {
      if (!by_pid.emplace(std::pair(wait.shard, wait.waiter), nodes_.size()).second) continue;
      if (!wait.waiter_session.empty()) sessions_[wait.waiter_session].push_back(nodes_.size());
      nodes_.push_back({wait.shard});
    }
    for (const LockWait& wait : waits) {
      auto& arcs = nodes_[by_pid.at({wait.shard, wait.waiter})].arcs;
      if (const auto blocker = by_pid.find({wait.shard, wait.blocker}); blocker != by_pid.end()) {
        arcs.push_back({&wait, blocker->second, false});
      }
      const auto session = sessions_.find(wait.blocker_session);
      if (session == sessions_.end()) continue;
      for (const std::size_t node : session->second) {
        if (nodes_[node].shard != wait.shard) arcs.push_back({&wait, node, true});
      }
    }
  }

  const std::map<std::string, std::vector<std::size_t>>& sessions() const { return sessions_; }
  void remove(std::size_t node) { nodes_[node].arcs.clear(); }

  // The waits of a shortest cycle through `start` that crosses shards: `anywhere`, or into `start`.
  std::vector<const LockWait*> find_cycle(std::size_t start, bool anywhere) const {
    using State = std::pair<std::size_t, bool>;  // A node, and whether the way to it has crossed.
    std::map<State, std::pair<State, const LockWait*>> reached_from;
    const State first{start, false}, last{start, true};
    for (std::deque<State> queue{first}; !queue.empty() && !reached_from.contains(last);
         queue.pop_front()) {
      const State here = queue.front();
      for (const Arc& arc : nodes_[here.first].arcs) {
        const bool crossed = anywhere ? here.second || arc.crosses : arc.crosses && arc.to == start;
        const State next{arc.to, crossed};
        if (next != first && reached_from.try_emplace(next, here, arc.wait).second) {
          queue.push_back(next);
        }
      }
    }
    std::vector<const LockWait*> cycle;
    for (auto step = reached_from.find(last); step != reached_from.end();
         step = reached_from.find(step->second.first)) {
      cycle.insert(cycle.begin(), step->second.second);
    }
    return cycle;
  }

 private:
  struct Arc {
    const LockWait* wait;
    std::size_t to;
    bool crosses;
  };
  struct Node {
    ShardId shard;
    std::vector<Arc> arcs;
  };

  std::vector<Node> nodes_;
  std::map<std::string, std::vector<std::size_t>> sessions_;
};

catalog::Deadlock describe_cycle(const std::vector<const LockWait*>& cycle) {
  std::vector<std::string> lines;
  lines.reserve(cycle.size());
  for (const LockWait* wait : cycle) {
    lines.push_back(
        fmt::format("Process {} on shard {} waits for {}; blocked by {}.", wait->waiter,
                    wait->shard, wait->wanted,
                    wait->blocker == "0" ? "a prepared transaction" : "process " + wait->blocker));
  }
  const LockWait& last = *cycle.back();
  return {fmt::to_string(fmt::join(lines, "\n")),
          fmt::format("{} {} {}", last.shard, last.waiter, last.began)};
}

}  // namespace

std::map<std::string, catalog::Deadlock> choose_victims(
    const LockWaits& waits, const std::function<bool(const std::string& session)>& gives_way) {
  WaitGraph graph(waits);
  std::map<std::string, catalog::Deadlock> victims;
  for (const auto& [session, nodes] : graph.sessions() | std::views::reverse) {
    for (const std::size_t start : nodes) {
      const auto cycle = graph.find_cycle(start, gives_way(session));
      if (cycle.empty()) continue;
      victims.emplace(session, describe_cycle(cycle));
      for (const std::size_t node : nodes) graph.remove(node);
    }
  }
  return victims;
}

}  // namespace shoal::metastore
