#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>

#include "copy/layout.h"

namespace shoal::copy {

// A stretch of the stream that goes to one place.
struct Frame {
  enum class Kind {
    row,
    common,   // A header or a trailer, which every shard needs.
    verdict,  // An end marker or bad framing. A shard that has the first line must judge it.
  };

  Kind kind = Kind::row;
  std::size_t size = 0;
  bool ends_rows = false;  // A server reads no rows after it.
  // A stray newline, which must not join the carriage return that ended a shard's only line.
  bool needs_padding = false;
  std::string_view content;          // A row's line without its end. In binary, all of the row.
  std::uint64_t lines = 1;           // As the server counts them...
  std::uint64_t lines_if_first = 1;  // ...and as it would before it knew how lines end.
};

// Finds where frames end, as the server does.
class Framer {
 public:
  virtual ~Framer() = default;
  // The frame at the start of `bytes`, which is not empty. Nothing asks for the same bytes and
  // more; they are not read twice. If `last` is set, there is always a frame.
  virtual std::optional<Frame> next(std::string_view bytes, bool last) = 0;
};

std::unique_ptr<Framer> make_line_framer(const Layout& layout);
std::unique_ptr<Framer> make_binary_framer(const Layout& layout);

}  // namespace shoal::copy
