#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string_view>

// What the process counts for /metrics. Each thread writes only meters of its own, with no lock or
// locked instruction, and a scrape adds up all threads'.
namespace shoal {

class Meter {
 public:
  void add(std::int64_t amount = 1) { value_.store(value() + amount, std::memory_order_relaxed); }
  void set(std::int64_t value) { value_.store(value, std::memory_order_relaxed); }
  std::int64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<std::int64_t> value_ = 0;
};

// Adds one to a meter while it lasts.
class Counted {
 public:
  explicit Counted(Meter& meter) : meter_(meter) { meter.add(); }
  Counted(const Counted&) = delete;
  ~Counted() { meter_.add(-1); }

 private:
  Meter& meter_;
};

struct Histogram {
  static constexpr std::array<std::int64_t, 17> kMicroseconds{
      100,     250,     500,     1'000,     2'500,     5'000,     10'000,     25'000,    50'000,
      100'000, 250'000, 500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000, 60'000'000};

  void observe(std::chrono::nanoseconds time) {
    std::size_t bucket = 0;
    while (bucket < kMicroseconds.size() && time.count() > kMicroseconds[bucket] * 1000) ++bucket;
    buckets[bucket].add();
    microseconds.add((time.count() + 500) / 1000);
  }

  std::array<Meter, kMicroseconds.size() + 1> buckets;  // Not cumulative; the last has no bound.
  Meter microseconds;
};

struct ShardMeters {
  Histogram round_trips;
  Meter connections, lent_connections, opened_connections, in_doubt;
};

class Meters {
 public:
  static constexpr std::size_t kMostShards = 1024;
  // PostgreSQL's own, and then one for all that users make up.
  static constexpr std::array<std::string_view, 41> kErrorClasses{
      "03", "08", "09", "0A", "0B", "0F", "0L", "0P", "0Z", "20", "21", "22", "23",   "24",
      "25", "26", "27", "28", "2B", "2D", "2F", "34", "38", "39", "3B", "3D", "3F",   "40",
      "42", "44", "53", "54", "55", "57", "58", "72", "F0", "HV", "P0", "XX", "other"};

  // This thread's. They outlast it.
  static Meters& own() { return own_ != nullptr ? *own_ : enrol(); }
  static void visit_all(const std::function<void(const Meters&)>& visit);

  // The address is steady.
  ShardMeters& shard(std::size_t id);
  // Null if the thread has never used the shard.
  const ShardMeters* find_shard(std::size_t id) const { return shards_.at(id); }
  void count_error(std::string_view sqlstate);

  std::array<Histogram, 5> statements;  // By tier, with 0 for those that have none.
  Histogram pool_waits;
  Meter clients, logins, running_transactions, waiting_transactions;
  Meter one_phase_commits, two_phase_commits, doubtful_commits;
  Meter recovered_commits, recovered_rollbacks;
  std::array<Meter, kErrorClasses.size()> errors;

 private:
  static Meters& enrol();

  static inline thread_local Meters* own_ = nullptr;
  std::array<std::atomic<ShardMeters*>, kMostShards> shards_{};
};

}  // namespace shoal
