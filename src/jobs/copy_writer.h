#pragma once

#include <span>

#include "jobs/copy_stream.h"

namespace shoal::jobs {

// Makes rows of a second copy equal to what its source holds now. That can be repeated at will, so
// it does not matter how often, or in what order, the shards tell of a row's changes.
//
// Each call is one transaction over all shards, which the caller must roll back after an error.
// 55P03 says that the tables are busy, or that the catalog has changed.
class CopyWriter {
 public:
  struct Outcome {
    std::vector<Identity> differed;
    std::vector<Identity> put_off;  // To keep the batch within bounds.
    std::size_t bytes = 0;
  };

  struct Page {
    std::vector<Identity> identities;
    std::optional<Identity> last;  // None of the table's is missing up to this, or up to its end.
  };

  enum class Mode { write, compare };

  CopyWriter(Shards& shards, std::string copy, std::string catalog_version);

  Outcome level(std::span<const Identity> identities, Mode mode);
  // The next rows of the source and of the copy. `after` is empty for the first.
  Page list(const Identity& after);

 private:
  struct Found {
    ShardId shard;                    // Where it belongs in the copy.
    std::optional<std::string> text;  // None if it is put off.
  };
  using FoundRows = std::map<std::size_t, Found>;  // By the place of their identities.

  void hold();
  void read(std::span<const Identity> identities, const std::vector<std::size_t>& places,
            FoundRows& rows);
  FoundRows read_whole(std::span<const Identity> identities);

  Shards* shards_;
  std::string copy_, version_;
  ShardSet all_, holders_;
  std::string name_, reading_sql_, writing_sql_;
};

// An array of texts, for a parameter.
std::string array_of(std::span<const std::string> items);

}  // namespace shoal::jobs
