#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "placement/keyspace.h"

namespace shoal::copy {

enum class Format { text, csv, binary };

// What decides where a COPY stream's rows end and what their keys are.
struct Layout {
  Format format = Format::text;
  char delimiter = '\t';
  char quote = '"';
  char escape = '"';
  std::string null = "\\N";
  bool header = false;              // HEADER true or MATCH.
  bool key_force_null = false;      // FORCE_NULL names the key.
  bool key_force_not_null = false;  // FORCE_NOT_NULL names the key.
  std::size_t key_field = 0;
  types::KeyType key;
  types::Encodings encodings;  // `client` is the ENCODING option, if there is one.
};

// Splits the data of COPY FROM STDIN by key. Every shard of the keyspace runs the client's own
// statement and gets a whole stream: header, its rows unchanged, trailer. Bad data goes on to a
// shard, so that PostgreSQL words the error.
class Splitter {
 public:
  Splitter(Layout layout, const placement::Keyspace& keyspace);

  // Takes the stream in pieces cut anywhere.
  void feed(std::string_view bytes);
  void finish();

  // Bytes ready for `shard`. The caller sends them and clears the string.
  std::string& output(ShardId shard);

  // Turns a line number in `shard`'s error into the client's. Only recent lines are remembered.
  std::optional<std::uint64_t> client_line(ShardId shard, std::uint64_t line) const;
};

}  // namespace shoal::copy
