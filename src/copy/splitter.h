#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "copy/framer.h"
#include "copy/key_reader.h"
#include "copy/layout.h"
#include "copy/line_map.h"
#include "placement/keyspace.h"

namespace shoal::copy {

// Splits the data of COPY FROM STDIN by key. Every shard of the keyspace runs the client's own
// statement and gets a whole stream: header, its rows unchanged, trailer. Bad data goes on to a
// shard, so that PostgreSQL words the error.
class Splitter {
 public:
  // `keyspace` must outlive the splitter. Throws 0A000 for a layout that it cannot split.
  Splitter(Layout layout, const placement::Keyspace& keyspace);

  // Takes the stream in pieces cut anywhere. Throws 54000 for a row past the limit, and 0A000 for a
  // key in an encoding that only a server can convert.
  void feed(std::string_view bytes);
  void finish();

  // From a row whose key only a server can read, rows wait until its doubts have been answered.
  std::size_t waiting_bytes() const { return waiting_bytes_.size(); }
  std::vector<Doubts>& doubts() { return keys_.doubts(); }
  void release();

  // Bytes ready for `shard`, one of the keyspace's. The caller sends them and clears the string.
  std::string& output(ShardId shard);

  // Turns a line number in `shard`'s error into the client's. Only recent lines are remembered.
  std::optional<std::uint64_t> client_line(ShardId shard, std::uint64_t line) const;

 private:
  struct Stream {
    std::string bytes;
    LineMap lines;
  };

  // Returns how much of `bytes` it has passed on.
  std::size_t split(std::string_view bytes, bool last);
  void take(const Frame& frame, std::string_view bytes);
  void pass_on(const Frame& frame, std::string_view bytes, ShardId shard);
  ShardId owner(const Frame& frame);
  void write(ShardId shard, const Frame& frame, std::string_view bytes);

  const placement::Keyspace* keyspace_;
  std::size_t max_row_bytes_;
  std::unique_ptr<Framer> framer_;
  KeyReader keys_;
  std::vector<Stream> streams_;  // By shard.
  std::string unfinished_;       // The start of a frame.
  std::vector<Frame> waiting_;
  std::string waiting_bytes_;  // Theirs, and whatever follows the end of the rows.
  bool has_ended_ = false;
  std::uint64_t lines_ = 0;
  ShardId witness_;   // Has the stream's first line, so knows how lines must end.
  ShardId heir_ = 0;  // Gets all the rest, after the end marker or bad framing.
};

}  // namespace shoal::copy
