#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/values.h"

namespace shoal::planner {

// A write of one row that cannot tell whether other clients' writes share its transaction.
struct SharedWrite {
  // A parameter, or else a literal.
  struct Operand {
    std::optional<std::size_t> parameter;
    std::string literal;
    Oid type = 0;  // A literal's.

    Value value(Values parameters) const;
  };

  // An UPDATE that only adds to integers. Runs of it on one row can be made one.
  struct Sum {
    std::vector<Operand> addends;
    // The statement with the literal addends as further parameters. Empty if there are none.
    std::string sql;
    std::vector<Operand> fallbacks;  // Of COALESCE.
  };

  // Mostly equal for writes of one row, and 0 if the row is not named.
  std::uint64_t row_hash(Values parameters) const;
  // Whether a run with these values is small, and as indifferent as the text.
  bool admits(Values parameters) const;

  Oid table = 0;
  std::size_t parameter_count = 0;
  bool finds_row = false;    // UPDATE or DELETE.
  std::vector<Operand> key;  // The values of a unique index.
  std::optional<Sum> sum;
  std::string check_sql;  // Fails on a shard where the table is no longer as it was planned for.
};

// The parameters of one run that does the work of several.
class Total {
 public:
  Total(const SharedWrite& write, Values first);

  // False if that run must stay apart: it names another row, or one of its addends pulls the other
  // way, so that the row could pass through a value that it may not hold.
  bool add(Values next);
  // For Sum::sql, or for the statement itself if that is empty. They borrow from this object.
  std::vector<Value> parameters();

 private:
  using Addends = std::vector<std::int64_t>;

  std::optional<Addends> addends_of(Values parameters) const;
  bool differs_only_in_addends(Values next) const;

  const SharedWrite& write_;
  Values first_;
  std::optional<Addends> sums_;
  std::vector<std::string> texts_;
};

}  // namespace shoal::planner
