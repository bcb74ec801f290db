#include "executor/merge.h"

#include <algorithm>

#include "executor/across.h"
#include "executor/cut.h"
#include "executor/enlist.h"
#include "executor/fan_out.h"
#include "executor/sharing.h"

namespace shoal::executor {
namespace {

using namespace wire::from_server;

constexpr std::size_t kBufferBytes = 64 * 1024;
constexpr std::uint32_t kFewestBatchRows = 64;
constexpr std::uint32_t kMostBatchRows = 4096;

}  // namespace

std::shared_ptr<Merger> Merger::make(std::shared_ptr<const Survey> survey, const Portal& portal) {
  if (!survey->orders) return nullptr;
  const auto count = planner::to_count(survey->plan.merge->count, portal.bind.values, INT64_MAX);
  const auto offset = planner::to_count(survey->plan.merge->offset, portal.bind.values, 0);
  return count && offset ? std::make_shared<Merger>(std::move(survey), *count, *offset) : nullptr;
}

Merger::Merger(std::shared_ptr<const Survey> survey, std::int64_t count, std::int64_t offset)
    : survey_(std::move(survey)), merge_(*survey_->plan.merge), left_(count), to_skip_(offset) {}

double Merger::rows_on_page(double rows) const {
  return std::clamp(rows - static_cast<double>(to_skip_), 0.0, static_cast<double>(left_));
}

std::vector<ShardId> Merger::shards(const Portal& portal) {
  const ShardSet all = survey_->plan.inputs.front().route->shards(portal.bind.values);
  turns_ = merge_.scan ? merge_.scan->turns(all, portal.bind.values) : std::nullopt;
  return turns_ ? turns_->shards : std::vector(all.begin(), all.end());
}

void Merger::add_feeds(Context& context, const ShardSet& shards) {
  feeds_.clear();
  headless_.clear();
  feeds_.reserve(shards.size());
  for (const ShardId shard : shards) {
    headless_.push_back(feeds_.size());
    feeds_.push_back({Relay(context.client, *catalog_, shard), shard});
  }
}

// Whether enough of the rows that have arrived come before all those of the remaining shards.
bool Merger::holds_page(std::size_t next_turn) const {
  std::int64_t early = 0;
  for (const Feed& feed : feeds_) {
    for (std::string_view rest = feed.arrived; turns_ && !rest.empty();) {
      wire::Reader row(wire::pop(rest).body());
      row.int16();
      for (std::size_t i = 0; i < width_ + turns_->sort_key; ++i) row.value();
      if (!turns_->is_due(next_turn, row.value())) ++early;
    }
  }
  return early - to_skip_ >= left_;
}

// Each attempt reads afresh, and so is one cut of the shards that it asks.
Task<bool> Merger::read_shared(Context& context, Portal& portal, const Request& request,
                               const std::vector<ShardId>& order) {
  for (std::size_t count = turns_ && !merge_.with_ties ? 1 : order.size();; count *= 2) {
    ShardSet shards;
    for (std::size_t turn = 0; turn < std::min(count, order.size()); ++turn)
      add_shard(shards, order[turn]);
    const auto answers = co_await read_shared_on(context, portal, shards, request);
    if (!answers) co_return false;
    send_description(context, portal);
    add_feeds(context, shards);
    for (std::size_t i = 0; i < feeds_.size(); ++i) {
      for (std::string_view rest = (*answers)[i]; !rest.empty();) feeds_[i].take(wire::pop(rest));
    }
    if (count >= order.size() || holds_page(count)) co_return true;
  }
}

bool Merger::start_due_feed() {
  if (!turns_ || next_turn_ == turns_->shards.size() ||
      (!heap_.empty() &&
       !turns_->is_due(next_turn_, feeds_[heap_.front()].keys[turns_->sort_key]))) {
    return false;
  }
  const auto feed = std::ranges::find(feeds_, turns_->shards[next_turn_++], &Feed::shard);
  headless_.push_back(static_cast<std::size_t>(feed - feeds_.begin()));
  return true;
}

Task<> Merger::open(Context& context, Portal& portal, bool suspends) {
  const auto description = portal.statement->description;
  catalog_ = &portal.catalog();
  width_ = wire::Reader(description->rows).int16();
  for (std::size_t i = 0; i < width_; ++i)
    formats_.push_back(wire::is_binary(portal.bind.result_formats, i) ? 1 : 0);
  formats_.resize(width_ + merge_.keys.size(), 1);

  const std::vector<ShardId> order = shards(portal);
  Request request{
      {merge_.sql, description->parameters, prepared_id(*survey_, portal, survey_->merge_id)},
      portal.bind.values,
      formats_};
  suspends_ = suspends;
  if (co_await read_shared(context, portal, request, order)) {
    turns_.reset();
    co_return;
  }

  // Where every row is wanted, the shards may as well all begin at once.
  if (!suspends && left_ == INT64_MAX) turns_.reset();
  ShardSet all;
  for (const ShardId shard : order) add_shard(all, shard);
  add_feeds(context, all);
  if (turns_) {
    // Each keeps a portal, and so its snapshot, until its turn comes.
    context.transaction.open_implicit();
    suspends_ = true;
    headless_.clear();
  }
  group_ = co_await enlist(context, portal, all);
  if (suspends_) request.portal = portal.name_on_shards = new_portal_name(context);
  co_await bind_at_one_cut(context, portal, group_, request);
  for (const transaction::Participant* member : group_) {
    backend::Connection& connection = *member->connection;
    if (suspends_) {
      portal.open_on.push_back(connection.shard());
    } else {
      send_execution(connection, *catalog_, request);
    }
    connection.sync();
  }
  if (suspends_) co_await wait_for(context, feeds_.size());
}

bool Merger::use_formats(wire::Formats formats) {
  for (std::size_t i = 0; i < width_; ++i) {
    if (wire::is_binary(formats, i) == (formats_[i] != 0)) continue;
    if (std::ranges::any_of(feeds_, &Feed::asked)) return false;
    formats_[i] ^= 1;
    for (Feed& feed : feeds_) feed.fetches = true;
  }
  return true;
}

void Merger::Feed::take(const wire::Message& message) {
  if (message.type() == kDataRow) return hold_row(arrived, message);
  relay.take(message);
  ended |= message.type() == kCommandComplete &&
           (!fetches || wire::tag_count(relay.outcome.tag) < asked);
}

// Takes what the shard has sent, and says whether there was anything.
bool Merger::poll(std::size_t feed) {
  Feed& own = feeds_[feed];
  const FanOut answers(group_, *catalog_);
  bool any = false;
  while (suspends_ || own.arrived.size() < kBufferBytes) {
    const auto message = answers.poll(feed);
    if (!message) break;
    any = true;
    own.take(*message);
  }
  return any;
}

void Merger::ask_for_batch(const Portal& portal, std::size_t feed) {
  backend::Connection& connection = *group_[feed]->connection;
  const std::uint32_t rows = portal.max_rows == 0
                                 ? kMostBatchRows
                                 : std::clamp(portal.max_rows, kFewestBatchRows, kMostBatchRows);
  feeds_[feed].asked = rows;
  Request request{.result_formats = formats_, .max_rows = rows, .portal = portal.name_on_shards};
  if (feeds_[feed].fetches) {
    const std::string sql = "FETCH " + std::to_string(rows) + " FROM " + portal.name_on_shards;
    send_binding(connection, *catalog_, {{sql}, {}, formats_});
    request = {.result_formats = formats_};
  }
  send_execution(connection, *catalog_, request);
  connection.sync();
}

// Until that feed has rows or has ended. Listens to the others meanwhile, which may fail.
Task<> Merger::wait_for(Context& context, std::size_t feed) {
  const FanOut answers(group_, *catalog_);
  const auto is_ready = [&] {
    return suspends_ ? !answers.busy() : feeds_[feed].ended || !feeds_[feed].arrived.empty();
  };
  while (!is_ready()) {
    bool any = false;
    for (std::size_t i = 0; i < feeds_.size(); ++i) any |= poll(i);
    if (context.client.congested()) {
      co_await context.client.drain();
    } else if (!any) {
      co_await answers.more();
    }
  }
}

// Makes the feed's next row its head. False if none has arrived.
bool Merger::advance(Feed& feed) const {
  if (feed.next == feed.rows.size()) {
    feed.rows.swap(feed.arrived);
    feed.arrived.clear();
    feed.next = 0;
    if (feed.rows.empty()) return false;
  }
  char* const begin = &feed.rows[feed.next];
  const std::string_view whole = wire::peek(std::string_view(feed.rows).substr(feed.next))->whole;
  feed.next += whole.size();
  std::string_view values = whole.substr(wire::kHeaderSize + 2);
  for (std::size_t i = 0; i < width_; ++i) pop_value(values);
  feed.head = {whole.substr(0, whole.size() - values.size())};
  store_big(begin + 1, static_cast<std::uint32_t>(feed.head.whole.size() - 1));
  store_big(begin + wire::kHeaderSize, static_cast<std::uint16_t>(width_));
  feed.keys.clear();
  for (wire::Reader keys(values); !keys.rest().empty();) feed.keys.push_back(keys.value());
  return true;
}

int Merger::compare(const Keys& a, const Keys& b) const {
  for (std::size_t i = 0; i < a.size(); ++i) {
    const gather::SortKey& key = merge_.keys[i];
    if (a[i].has_value() != b[i].has_value()) return a[i].has_value() == key.nulls_first ? 1 : -1;
    const int order = a[i] ? (*survey_->orders)[i](*a[i], *b[i]) : 0;
    if (order != 0) return (order < 0) == key.descending ? 1 : -1;
  }
  return 0;
}

// Call once for each row past the offset.
bool Merger::is_on_page(const Feed& feed) {
  if (left_ == 0)
    return !last_keys_.empty() && compare(feed.keys, {last_keys_.begin(), last_keys_.end()}) == 0;
  if (--left_ == 0 && merge_.with_ties) {
    for (const auto& key : feed.keys) last_keys_.emplace_back(key);
  }
  return true;
}

Task<Outcome> Merger::send(Context& context, Portal& portal) {
  // Among equal rows the shards' order decides, so that pages agree with each other.
  const auto follows = [this](std::size_t a, std::size_t b) {
    const int order = compare(feeds_[a].keys, feeds_[b].keys);
    return order != 0 ? order > 0 : a > b;
  };
  for (const std::size_t feed : headless_) {
    if (suspends_ && !feeds_[feed].ended && feeds_[feed].rows.empty()) ask_for_batch(portal, feed);
  }
  std::uint64_t sent = 0;
  while (left_ > 0 || !last_keys_.empty() || (portal.max_rows != 0 && sent == portal.max_rows)) {
    if (portal.max_rows != 0 && sent == portal.max_rows)
      co_return Outcome{.end = Outcome::End::suspended, .rows = sent};
    for (const std::size_t feed : headless_) {
      bool has_head = advance(feeds_[feed]);
      while (!has_head && !feeds_[feed].ended) {
        if (suspends_ && !group_[feed]->connection->busy()) ask_for_batch(portal, feed);
        co_await wait_for(context, feed);
        has_head = advance(feeds_[feed]);
      }
      if (!has_head) continue;
      heap_.push_back(feed);
      std::ranges::push_heap(heap_, follows);
    }
    headless_.clear();
    if (start_due_feed()) continue;
    if (heap_.empty()) break;
    std::ranges::pop_heap(heap_, follows);
    Feed& first = feeds_[headless_.emplace_back(heap_.back())];
    heap_.pop_back();
    if (to_skip_ > 0) {
      --to_skip_;
      continue;
    }
    if (!is_on_page(first)) break;
    first.relay.take(first.head);
    ++sent;
    if (context.client.congested()) co_await context.client.drain();
  }
  co_await finish(portal);
  co_return Outcome{"SELECT " + std::to_string(sent), Outcome::End::complete, sent};
}

// Each shard has at most one page left.
Task<> Merger::finish(Portal& portal) {
  for (FanOut answers(group_, *catalog_); answers.busy();) {
    if (!answers.poll()) co_await answers.more();
  }
  if (!suspends_) co_return;
  for (const transaction::Participant* member : group_)
    member->connection->send_close_portal(portal.name_on_shards);
  portal.open_on.clear();
}

}  // namespace shoal::executor
