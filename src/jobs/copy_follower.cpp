#include "jobs/copy_follower.h"

#include "jobs/patience.h"

namespace shoal::jobs {
namespace {

constexpr std::size_t kBatchRows = 2000;
// Past this many rows that cannot be written, a scan takes their place.
constexpr std::size_t kMostDirtyRows = 200'000;
constexpr std::size_t kMostSuspects = 10'000;
constexpr metastore::Duration kRestWhenBusy{50};
constexpr metastore::Duration kRestAfterFailure{2000};

}  // namespace

CopyFollower::CopyFollower(Shards& shards, const std::string& copy,
                           const std::string& catalog_version)
    : shards_(shards), copy_(copy), writer_(shards, copy, catalog_version) {}

void CopyFollower::replan(const std::string& catalog_version) {
  writer_ = CopyWriter(shards_, copy_, catalog_version);
}

void CopyFollower::read_orders() {
  const Rows orders = shards_.home().query(R"(
      SELECT after, CASE kind WHEN 'verify_copy' THEN id END, is_paused, max_rate
      FROM shoal.copy_scan LEFT JOIN shoal.copy_job USING (copy) WHERE copy = $1 ORDER BY id LIMIT 1)",
                                           {copy_});
  const Row& order = orders.at(0);
  scanned_ = order[0];
  is_paused_ = order[2] == "t";
  max_rate_ = std::stoll(order[3].value_or("0"));
  if (scanned_ || !order[1]) {
    verification_.reset();
  } else if (!verification_ || verification_->job != order[1]) {
    verification_ = Verification{.job = *order[1]};
  }
}

void CopyFollower::note_changes(const std::vector<Identity>& identities) {
  for (const Identity& identity : identities) {
    dirty_.insert(identity);
    if (verification_) verification_->suspects.erase(identity);
  }
  if (dirty_.size() > kMostDirtyRows) scan_again();
}

// The commits that made rows dirty can be seen by now, so the scan takes care of those.
void CopyFollower::scan_again() {
  shards_.home().query("UPDATE shoal.copy_scan SET after = '' WHERE copy = $1", {copy_});
  scanned_ = Identity();
  verification_.reset();
  dirty_.clear();
}

bool CopyFollower::is_swamped() const {
  return dirty_.size() > kBatchRows && metastore::Clock::now() >= next_try_;
}

bool CopyFollower::may_pass() const {
  return (scanned_ || (verification_ && verification_->after && dirty_.empty())) && !is_paused_ &&
         metastore::Clock::now() >= next_page_;
}

bool CopyFollower::work() {
  if (metastore::Clock::now() < next_try_) return false;
  try {
    if (has_backlog()) level_dirty();
    if (may_pass()) pass_page();
    return has_backlog() || may_pass();
  } catch (const Error& error) {
    if (is_passing(error) && !Patience::ran_out(error)) throw;
    shards_.roll_back();
    suffer(error);
    return false;
  }
}

void CopyFollower::suffer(const Error& error) {
  const bool is_busy = Patience::ran_out(error);
  next_try_ = metastore::Clock::now() + (is_busy ? kRestWhenBusy : kRestAfterFailure);
  if (is_busy) return;
  shards_.home().query("SELECT shoal.note_copy_error($1, $2, $3, false)",
                       {copy_, std::string(error.sqlstate()), error.what()});
  if (has_backlog()) scan_again();  // So that the slots go on.
}

void CopyFollower::level_dirty() {
  std::vector<Identity> batch;
  for (const Identity& identity : dirty_) {
    if (batch.size() == kBatchRows) break;
    batch.push_back(identity);
  }
  const CopyWriter::Outcome outcome = writer_.level(batch, CopyWriter::Mode::write);
  for (const Identity& identity : batch) dirty_.erase(identity);
  dirty_.insert(outcome.put_off.begin(), outcome.put_off.end());
}

void CopyFollower::pass_page() {
  const auto start = metastore::Clock::now();
  std::optional<Identity>& after = scanned_ ? scanned_ : verification_->after;
  CopyWriter::Page page = writer_.list(*after);
  std::int64_t bytes = 0;
  while (!page.identities.empty()) {
    CopyWriter::Outcome outcome = writer_.level(
        page.identities, verification_ ? CopyWriter::Mode::compare : CopyWriter::Mode::write);
    bytes += static_cast<std::int64_t>(outcome.bytes);
    page.identities = std::move(outcome.put_off);
    if (!verification_) continue;
    verification_->suspects.insert(outcome.differed.begin(), outcome.differed.end());
    verification_->is_overfull = verification_->suspects.size() >= kMostSuspects;
  }
  if (scanned_) {
    flush_logs(shards_);
    shards_.home().query("SELECT shoal.note_scanned($1, nullif($2, ''), $3)",
                         {copy_, page.last.value_or(""), std::to_string(bytes)});
  }
  after = verification_ && verification_->is_overfull ? std::nullopt : page.last;
  if (max_rate_ > 0) next_page_ = start + std::chrono::microseconds(bytes * 1'000'000 / max_rate_);
}

void CopyFollower::note_mark() {
  if (verification_) verification_->is_marked = !verification_->after;
}

void CopyFollower::reach_mark(const std::string& moment) {
  if (scanned_ || has_backlog()) return;
  shards_.home().query("SELECT shoal.note_copy_current($1, $2)", {copy_, moment});
  if (!verification_ || !verification_->is_marked) return;
  const Verification ended = *std::exchange(verification_, {});
  if (ended.is_overfull && ended.suspects.empty()) return;  // It begins again.
  if (!ended.suspects.empty()) scan_again();
  shards_.home().query(
      "SELECT shoal.end_verification($1, $2, $3)",
      {ended.job, array_of(std::vector(ended.suspects.begin(), ended.suspects.end())),
       ended.is_overfull ? "f" : "t"});
}

}  // namespace shoal::jobs
