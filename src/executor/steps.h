#pragma once

#include "executor/fetch.h"

namespace shoal::executor {

// Runs the steps of one statement, and keeps the rows of its inputs.
class Steps {
 public:
  // One shard's part in a step.
  struct Share {
    ShardId shard = 0;
    Parameters parameters;
  };
  struct Shares {
    std::vector<Share> list;      // In shard order.
    std::vector<ShardId> owners;  // Of each row that was split.
  };

  Steps(Context& context, const Portal& portal, const Survey& survey)
      : context_(context), portal_(portal), survey_(survey), rows(survey.inputs.size()) {}

  // Gets the rows of all inputs before `end`.
  Task<> run_until(std::size_t end);
  Task<Fetched> run(std::size_t input);
  // The shard of each row that a step splits.
  std::vector<ShardId> owners_of(std::size_t input) const;
  // `owners` replaces those.
  Shares shares_of(std::size_t input, std::vector<ShardId> owners = {});

 private:
  Parameters parameters_of(std::size_t input);
  bool is_read_after(std::size_t input, std::size_t reader) const;

  Context& context_;
  const Portal& portal_;
  const Survey& survey_;

 public:
  std::vector<Fetched> rows;  // By input.
};

// claim.cpp
Task<Fetched> claim(Context& context, const Portal& portal, const Survey& survey, Steps& steps,
                    std::size_t input);
// With those that OFFSET skips.
std::int64_t rows_to_lock(const gather::Page& page, const Portal& portal);
// For each row, its values one after another.
std::vector<std::string> join_values(std::span<const Array> columns);

// locked_join.cpp
// Fills in the rows of the inputs that are fetched, and of the joins that lock some of them.
Task<> fetch_and_lock(Context& context, const Portal& portal, const Survey& survey, Steps& steps);

// narrow.cpp
// Fills in the rows of the inputs that are fetched. Those of claims are there already.
Task<> fetch_narrowed(Context& context, const Portal& portal, const Survey& survey,
                      std::vector<Fetched>& rows);

// write.cpp
// Runs a plan that ends in a write.
Task<Outcome> run_write(Context& context, Portal& portal, const Survey& survey);
// Leaves its rows and its tag in the portal.
Task<> write_shares(Context& context, Portal& portal, const Survey& survey, Steps::Shares shares);

}  // namespace shoal::executor
