#include <algorithm>
#include <utility>

#include "base/error.h"
#include "copy/characters.h"
#include "copy/framer.h"

namespace shoal::copy {
namespace {

constexpr std::string_view kEndMarker = "\\.";

bool is_line_break(char c) {
  return c == '\r' || c == '\n';
}

// The text and CSV formats.
class LineFramer : public Framer {
 public:
  explicit LineFramer(const Layout& layout)
      : csv_(layout.format == Format::csv),
        quote_(layout.quote),
        escape_(csv_ ? layout.escape : '\\'),
        header_due_(layout.header),
        steps_(layout.encodings) {
    if (csv_ && (is_line_break(quote_) || is_line_break(escape_))) {
      throw unsupported("cannot split COPY data whose QUOTE or ESCAPE is a line break",
                        "Use another character.");
    }
    // One of its two-byte characters converts to a backslash.
    if (layout.encodings.client == "SHIFT_JIS_2004") {
      throw unsupported("cannot split COPY data in encoding SHIFT_JIS_2004",
                        "Convert the data to UTF8 before COPY.");
    }
    for (std::size_t byte = 0; byte < notable_.size(); ++byte) {
      const char c = static_cast<char>(byte);
      notable_[byte] = is_line_break(c) || c == escape_ || (csv_ && c == quote_) || steps_[c] > 1;
    }
  }

  std::optional<Frame> next(std::string_view bytes, bool last) override {
    bytes_ = bytes;
    last_ = last;
    std::optional<Frame> frame = scan();
    if (!frame) return frame;
    frame->lines_if_first = 1 + line_.quoted_returns;
    frame->lines = counts_newlines_ ? 1 + line_.quoted_newlines : frame->lines_if_first;
    if (std::exchange(header_due_, false)) frame->kind = Frame::Kind::common;
    counts_newlines_ = line_end_ == "\n";
    line_ = {};
    return frame;
  }

 private:
  struct Line {
    std::size_t scanned = 0;
    bool quoted = false;
    std::uint64_t quoted_returns = 0;
    std::uint64_t quoted_newlines = 0;
  };

  // True if the `count` bytes from `at` have not all come, but still may.
  bool awaits(std::size_t at, std::size_t count) const {
    return !last_ && at + count > bytes_.size();
  }
  char peek(std::size_t at) const { return at < bytes_.size() ? bytes_[at] : '\0'; }

  Frame row(std::size_t content, std::size_t size) const {
    return {.size = size, .content = bytes_.substr(0, content)};
  }

  Frame verdict(std::size_t size) const {
    return {.kind = Frame::Kind::verdict, .size = std::min(size, bytes_.size()), .ends_rows = true};
  }

  std::size_t find_notable(std::size_t at) const {
    while (at < bytes_.size() && !notable_[static_cast<unsigned char>(bytes_[at])]) ++at;
    return at;
  }

  std::optional<Frame> scan() {
    if (csv_ && line_.scanned == 0 && bytes_[0] == '\\') {
      if (awaits(0, 3)) return std::nullopt;
      // From version 18 on this is data, which the shard's guard then checks.
      if (bytes_.starts_with(kEndMarker) && is_line_break(peek(2))) return verdict(3);
    }
    std::size_t& at = line_.scanned;
    while ((at = find_notable(at)) < bytes_.size()) {
      const char c = bytes_[at];
      if (is_line_break(c) && !line_.quoted) return end_line(at);
      if (c == escape_ && awaits(at, 2)) return std::nullopt;
      if (!csv_ && c == '\\' && peek(at + 1) == '.') return end_data(at);
      at += csv_ ? step_csv(c, peek(at + 1)) : step_text(c, peek(at + 1));
    }
    if (!last_) return std::nullopt;
    return row(bytes_.size(), bytes_.size());
  }

  std::size_t step_text(char c, char following) const {
    return c == '\\' ? 1 + steps_[following] : steps_[c];
  }

  std::size_t step_csv(char c, char following) {
    if (line_.quoted && c == escape_ && (following == quote_ || following == escape_)) return 2;
    if (c == quote_) line_.quoted = !line_.quoted;
    line_.quoted_returns += c == '\r';
    line_.quoted_newlines += c == '\n';
    return steps_[c];
  }

  // The first line shows how all must end.
  std::optional<Frame> end_line(std::size_t at) {
    if (bytes_[at] == '\r' && line_end_.size() != 1 && awaits(at, 2)) return std::nullopt;
    if (line_end_.empty())
      line_end_ = bytes_[at] == '\n' ? "\n" : peek(at + 1) == '\n' ? "\r\n" : "\r";
    if (bytes_.substr(at).starts_with(line_end_)) return row(at, at + line_end_.size());
    Frame mixed = verdict(at + 1);
    mixed.needs_padding = at == 0 && line_end_ == "\r";
    return mixed;
  }

  // Before version 18, text in front of the marker is a last row.
  std::optional<Frame> end_data(std::size_t at) const {
    const std::size_t after = at + kEndMarker.size();
    const std::size_t end_size = std::max<std::size_t>(line_end_.size(), 1);
    if (awaits(after, end_size)) return std::nullopt;
    Frame frame = verdict(after + end_size);
    if (at > 0 && bytes_.substr(after).starts_with(line_end_)) {
      frame.kind = Frame::Kind::row;
      frame.content = bytes_.substr(0, at);
    }
    return frame;
  }

  bool csv_;
  char quote_;
  char escape_;
  bool header_due_;
  CharacterSteps steps_;
  std::array<bool, 256> notable_{};
  std::string_view line_end_;     // Empty until known.
  bool counts_newlines_ = false;  // Inside quotes. Otherwise the server counts carriage returns.
  std::string_view bytes_;
  bool last_ = false;
  Line line_;
};

}  // namespace

std::unique_ptr<Framer> make_line_framer(const Layout& layout) {
  return std::make_unique<LineFramer>(layout);
}

}  // namespace shoal::copy
