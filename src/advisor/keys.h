#pragma once

#include <optional>
#include <string>
#include <vector>

#include "advisor/database.h"

// Judges one column as a table's shard key.
namespace shoal::advisor {

enum class Verdict { good, weak, bad };
std::string name_of(Verdict verdict);

struct Finding {
  std::string test;
  std::optional<Verdict> verdict;  // Absent if it was skipped.
  std::string reason;
};

// How the table's statements fare under a key. Shares are of their calls.
struct Locality {
  double calls = 0;
  double one_shard = 0;
  double few_shards = 0;
  double refused = 0;

  double score() const { return one_shard + few_shards / 2; }
};

struct KeyJudgement {
  std::size_t column = 0;
  Verdict verdict = Verdict::good;
  std::vector<Finding> findings;  // The worst first, and the skipped last.
  double busiest_share = 0;       // 0 if there is no sample.
  std::optional<Locality> locality;
};

// `unrouted` says why there is no locality.
KeyJudgement judge_key(const Table& table, std::size_t column, const Owners& owners,
                       std::optional<Locality> locality, const std::string& unrouted);

// The best first.
void rank_keys(std::vector<KeyJudgement>& keys, const Database& database, std::size_t table);

// A unique or exclusion constraint that Shoal could not enforce under this key, if there is one.
const Index* unenforceable_index(const Table& table, std::size_t column);

// From 0 to about 0.4: the signs in the schema that statements find rows by this column.
double affinity(const Database& database, std::size_t table, std::size_t column);

// As id, user_id and custkey do.
bool sounds_like_key(const std::string& name);

}  // namespace shoal::advisor
