#pragma once

#include "executor/relay.h"
#include "executor/survey.h"

namespace shoal::executor {

// Puts the shards' sorted streams in one order, and cuts out the page. It holds a buffer for each.
class Merger {
 public:
  // Null unless the router can compare the keys and read the limits.
  static std::shared_ptr<Merger> make(std::shared_ptr<const Survey> survey, const Portal& portal);
  Merger(std::shared_ptr<const Survey> survey, std::int64_t count, std::int64_t offset);

  // How many rows it would send, of so many from the shards.
  double rows_on_page(double rows) const;

  // Those that it may read, in the order in which it does if that is known.
  std::vector<ShardId> shards(const Portal& portal);
  bool takes_turns() const { return turns_.has_value(); }

  // If it `suspends`, the shards keep portals, and their connections are free between calls.
  Task<> open(Context& context, Portal& portal, bool suspends);
  // For a merge that suspends. False if rows have already been read in other formats.
  bool use_formats(wire::Formats formats);
  // Sends up to `portal.max_rows` rows.
  Task<Outcome> send(Context& context, Portal& portal);

 private:
  using Keys = boost::container::small_vector<std::optional<std::string_view>, 4>;
  struct Feed {
    Relay relay;
    ShardId shard = 0;
    std::string arrived;  // Whole rows, which wait their turn to be `rows`.
    std::string rows;
    std::size_t next = 0;
    bool ended = false;
    bool fetches = false;     // By FETCH, which unlike Execute chooses its own formats.
    std::uint32_t asked = 0;  // The size of its last batch.
    wire::Message head;       // Without its keys.
    Keys keys;

    void take(const wire::Message& message);
  };

  void add_feeds(Context& context, const ShardSet& shards);
  Task<bool> read_shared(Context& context, Portal& portal, const Request& request,
                         const std::vector<ShardId>& order);
  bool holds_page(std::size_t next_turn) const;
  bool start_due_feed();
  bool poll(std::size_t feed);
  Task<> wait_for(Context& context, std::size_t feed);
  void ask_for_batch(const Portal& portal, std::size_t feed);
  bool advance(Feed& feed) const;
  int compare(const Keys& a, const Keys& b) const;
  bool is_on_page(const Feed& feed);
  Task<> finish(Portal& portal);

  std::shared_ptr<const Survey> survey_;
  const gather::Merge& merge_;
  std::int64_t left_;
  std::int64_t to_skip_;
  std::size_t width_ = 0;
  bool suspends_ = false;
  std::vector<std::uint16_t> formats_;
  const catalog::Catalog* catalog_ = nullptr;
  transaction::Group group_;
  std::vector<Feed> feeds_;
  std::vector<std::size_t> heap_;      // Feeds that have a head.
  std::vector<std::size_t> headless_;  // Feeds that may have more rows.
  std::optional<planner::Turns> turns_;
  std::size_t next_turn_ = 0;  // Shards from this one on have not been asked for rows.
  Row last_keys_;              // Of the page's last row, for WITH TIES.
};

}  // namespace shoal::executor
