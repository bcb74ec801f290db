#pragma once

#include "copy/widener.h"
#include "executor/context.h"
#include "planner/copy_ids.h"

namespace shoal::executor {

// Gives the rows of a COPY the ids that they lack.
class CopyNumberer {
 public:
  CopyNumberer(Context& context, const Portal& portal, const planner::CopyIn& plan);

  // Call first. Returns the statement for the shards.
  Task<std::string_view> start();
  // If so, the session's connection to the home shard must stay free until the last row.
  bool draws_within() const { return draws_within_; }
  // The body of a CopyInResponse, with the client's columns only.
  std::string without_ids(std::string_view response) const;

  // Takes the client's data in pieces cut anywhere. Says whether there are rows enough to number.
  bool take(std::string_view bytes, bool last);
  // The data so far, with ids. The result is valid until the next call.
  Task<std::string_view> number();
  // Makes a shard's error read as if the client's statement and data had been sent.
  void restore(Error& error) const;

 private:
  Task<std::vector<catalog::Id>> draw(std::size_t column, std::size_t count);

  Context& context_;
  const Portal& portal_;
  const planner::CopyIn& plan_;
  const bool draws_within_;
  copy::Widener widener_;
  std::vector<std::optional<std::int64_t>> floors_;  // By column.
  planner::Piece statement_;
};

}  // namespace shoal::executor
