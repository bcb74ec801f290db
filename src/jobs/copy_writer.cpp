#include "jobs/copy_writer.h"

#include <fmt/format.h>

#include <mutex>
#include <numeric>

#include "mirror/row_text.h"

namespace shoal::jobs {

std::string array_of(std::span<const std::string> items) {
  if (items.empty()) return "{}";
  changes::Tuple cells;
  for (const std::string& item : items) cells.push_back({changes::Cell::kText, item});
  mirror::ColumnNumbers numbers(items.size());
  std::iota(numbers.begin(), numbers.end(), 0);
  return mirror::lists_of(std::array{&std::as_const(cells)}, numbers);
}

CopyWriter::CopyWriter(Shards& shards, std::string copy, std::string catalog_version)
    : shards_(&shards),
      copy_(std::move(copy)),
      version_(std::move(catalog_version)),
      all_(shards.all()) {
  const Rows plans = shards.home().query(R"(
      SELECT relation, shoal.has_sharded(ARRAY[source]), shoal.copy_reading_sql(c),
             shoal.copy_writing_sql(c)
      FROM shoal.second_copy c WHERE id = $1)",
                                         {copy_});
  if (plans.empty()) throw Error("55P03", "a second copy has just been dropped");
  name_ = *plans[0][0];
  holders_ = plans[0][1] == "t" ? all_ : ShardSet{kHomeShard};
  reading_sql_ = plans[0][2].value_or("");
  writing_sql_ = plans[0][3].value_or("");
}

void CopyWriter::hold() {
  shards_->begin(all_);
  shards_->on_each(all_, [&](Connection& shard, ShardId) {
    shard.query("SELECT shoal.hold_copy($1, $2)", {copy_, version_});
  });
}

// A row that is found twice is changing shards, and the log will tell of it again.
void CopyWriter::read(std::span<const Identity> identities, const std::vector<std::size_t>& places,
                      FoundRows& rows) {
  std::vector<Identity> wanted;
  wanted.reserve(places.size());
  for (const std::size_t place : places) wanted.push_back(identities[place]);
  const std::string list = array_of(wanted);
  std::mutex mutex;
  shards_->on_each(holders_, [&](Connection& shard, ShardId) {
    Rows answer =
        shard.query("SELECT * FROM shoal.read_for_copy($1, $2, $3)", {name_, reading_sql_, list});
    const std::scoped_lock lock(mutex);
    for (Row& row : answer)
      rows[places.at(std::stoul(*row[0]) - 1)] = {shard_in(row[1]), std::move(row[2])};
  });
}

// A row that is found nowhere may have left one shard, and be only prepared on the next.
CopyWriter::FoundRows CopyWriter::read_whole(std::span<const Identity> identities) {
  FoundRows rows;
  std::vector<std::size_t> places(identities.size());
  std::iota(places.begin(), places.end(), 0);
  read(identities, places, rows);
  std::erase_if(places, [&](std::size_t place) { return rows.contains(place); });
  if (places.empty() || holders_.size() == 1) return rows;
  shards_->on_each(holders_, [](Connection& shard, ShardId) {
    if (!shard.holds("SELECT shoal.outlast_prepared(100)"))
      throw Error("55P03", "a transaction is in doubt");
  });
  read(identities, places, rows);
  return rows;
}

CopyWriter::Outcome CopyWriter::level(std::span<const Identity> identities, Mode mode) {
  struct Share {
    std::vector<std::string> texts, places;
  };
  hold();
  FoundRows rows = read_whole(identities);
  Outcome outcome;
  std::vector<Identity> taken;
  std::vector<Share> shares(all_.back() + 1);
  for (std::size_t place = 0; place < identities.size(); ++place) {
    const auto found = rows.find(place);
    const bool exists = found != rows.end();
    (exists && !found->second.text ? outcome.put_off : taken).push_back(identities[place]);
    if (!exists || !found->second.text) continue;
    outcome.bytes += found->second.text->size();
    Share& share = shares.at(found->second.shard);
    share.texts.push_back(std::move(*found->second.text));
    share.places.push_back(std::to_string(taken.size()));
  }

  const std::string list = array_of(taken);
  std::mutex mutex;
  std::set<std::size_t> changed;
  bool moves_rows = false;
  shards_->on_each(all_, [&](Connection& shard, ShardId id) {
    const Rows answer = shard.query(
        "SELECT shoal.run_for_mirror($1, true, $2, ARRAY[$3, $4, $5])",
        {name_, writing_sql_, list, array_of(shares[id].texts), array_of(shares[id].places)});
    const std::scoped_lock lock(mutex);
    for (const Row& row : answer) moves_rows |= !changed.insert(std::stoul(*row[0]) - 1).second;
  });
  for (const std::size_t place : changed) outcome.differed.push_back(taken.at(place));

  // Readers must see a row that changes shards once. Any other is right on its own.
  if (mode == Mode::compare) {
    shards_->roll_back();
  } else if (moves_rows) {
    shards_->commit();
  } else {
    shards_->commit_apart();
  }
  return outcome;
}

// Each shard's full page narrows the range that the next is asked for.
CopyWriter::Page CopyWriter::list(const Identity& after) {
  const std::size_t most = 2000 / all_.size() + 50;
  hold();
  Page page;
  std::set<Identity> identities;
  for (const ShardId shard : all_) {
    const Rows rows =
        (*shards_)[shard].query("SELECT shoal.list_identities($1, $2, $3, $4)",
                                {copy_, after, page.last.value_or(""), std::to_string(most)});
    for (const Row& row : rows) identities.insert(*row[0]);
    if (rows.size() == most) page.last = rows.back()[0];
  }
  shards_->roll_back();
  page.identities.assign(identities.begin(), identities.end());
  return page;
}

}  // namespace shoal::jobs
