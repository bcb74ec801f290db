#include "jobs/copy_stream.h"

#include <algorithm>
#include <array>

#include "mirror/follower.h"
#include "mirror/mirror_plan.h"
#include "mirror/net_changes.h"
#include "mirror/row_text.h"

namespace shoal::jobs {

CopyStream::CopyStream(const Crew& crew, ShardId shard, Connection& connection, Rows tables)
    : tables_(std::move(tables)), stream_(mirror::open_stream(crew, shard)) {
  for (const Row& row : tables_)
    watchers_[static_cast<Oid>(std::stoul(*row[1]))][*row[0]].names.push_back(*row[2]);
  const Row slot = connection
                       .query(
                           "SELECT slot, shoal.message_prefix(), shoal.free_slot(slot) "
                           "FROM shoal.mirror_name(shoal.mirror_of_copies()) AS slot")
                       .at(0);
  prefix_ = *slot[1];
  stream_.start(*slot[0], *slot[0]);
}

CopyNews CopyStream::read() {
  constexpr int kMostMessages = 4000;
  int count = 0;
  for (; count < kMostMessages; ++count) {
    const auto message = stream_.receive({});
    if (!message) break;
    std::visit([this](const auto& event) { take(event); }, changes::decode(message->bytes()));
  }
  news_.has_more = count == kMostMessages;
  return std::exchange(news_, {});
}

void CopyStream::confirm(bool is_applied) {
  if (is_applied) applied_ = received_;
  stream_.confirm(applied_);
}

void CopyStream::take(const changes::Begin& begin) {
  xid_ = begin.xid;
  mutes_ = 0;
}

void CopyStream::take(const changes::Commit& commit) {
  xid_.reset();
  received_ = std::max(received_, commit.end);
}

void CopyStream::take(const changes::Keepalive& keepalive) {
  if (!xid_) received_ = std::max(received_, keepalive.sent);
}

void CopyStream::take(const changes::Note& note) {
  if (note.prefix != prefix_) return;
  if (note.content == "mute") ++mutes_;
  if (note.content == "unmute") --mutes_;
}

// The columns may be missing from before a rename, which has begun a scan.
void CopyStream::take(const changes::Relation& relation) {
  for (auto& [copy, watcher] : watchers_[relation.table]) {
    watcher.columns.clear();
    for (const std::string& name : watcher.names) {
      const auto found =
          std::ranges::find(relation.columns, name, &changes::Relation::Column::name);
      if (found == relation.columns.end()) {
        watcher.columns.clear();
        break;
      }
      watcher.columns.push_back(static_cast<std::size_t>(found - relation.columns.begin()));
    }
  }
}

void CopyStream::take(const changes::Change& change) {
  if (mutes_ > 0) return;
  for (const auto& [copy, watcher] : watchers_[change.table]) {
    if (watcher.columns.empty()) continue;
    changes::Tuple after = change.after;
    mirror::fill_unchanged(after, change.before);
    for (const changes::Tuple* row : {&change.before, &std::as_const(after)}) {
      if (!row->empty())
        news_.changed[copy].push_back(mirror::lists_of(std::array{row}, watcher.columns));
    }
    note_transaction();
  }
}

void CopyStream::take(const changes::Truncate& truncate) {
  for (const Oid table : truncate.tables)
    for (const auto& [copy, watcher] : watchers_[table]) news_.truncated.insert(copy);
  note_transaction();
}

void CopyStream::note_transaction() {
  if (news_.xids.empty() || news_.xids.back() != xid_) news_.xids.push_back(xid_.value());
}

std::vector<changes::Lsn> flush_logs(Shards& shards) {
  const ShardSet all = shards.all();
  std::vector<changes::Lsn> ends(all.back() + 1);
  shards.on_each(all,
                 [&](Connection& shard, ShardId id) { ends[id] = mirror::hurry_followers(shard); });
  return ends;
}

}  // namespace shoal::jobs
