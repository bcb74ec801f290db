#pragma once

#include "executor/survey.h"

namespace shoal::executor {

// A query for some columns of one input.
struct Reading {
  std::size_t input = 0;
  std::vector<std::size_t> columns;
  std::string sql;
  std::optional<ShardId> shard;  // In place of the input's own.
  bool locks = false;
  bool writes = false;
  bool is_guess = false;  // No answer rests on it, so it may see half of a commit.
};
Reading whole_reading(const Survey& survey, std::size_t input, std::string sql);

// Its rows from all shards, by column.
using Fetched = std::vector<Array>;

// Sends each shard one statement for all the readings that concern it, so that they share a
// snapshot, and the shards' snapshots make one cut. Throws 54000 past the limit on their size.
Task<std::vector<Fetched>> fetch(Context& context, const Portal& portal, const Survey& survey,
                                 const std::vector<Reading>& readings, const Parameters& parameters,
                                 std::uint64_t prepared_id = 0);

// All the rows that the finishing query needs, by input.
Task<std::vector<Fetched>> fetch_inputs(Context& context, const Portal& portal,
                                        const Survey& survey);

}  // namespace shoal::executor
