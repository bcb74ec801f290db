#include <algorithm>
#include <utility>

#include "base/bytes.h"
#include "copy/framer.h"

namespace shoal::copy {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kSignature = "PGCOPY\n\377\r\n\0"sv;
constexpr std::size_t kCountBytes = 2;
constexpr std::size_t kLengthBytes = 4;
constexpr std::size_t kHeaderBytes = kSignature.size() + 4 + kLengthBytes;  // Flags are between.

Frame common(std::size_t size, bool ends_rows) {
  return {.kind = Frame::Kind::common,
          .size = size,
          .ends_rows = ends_rows,
          .lines = 0,
          .lines_if_first = 0};
}

Frame verdict(std::size_t size) {
  return {.kind = Frame::Kind::verdict, .size = size, .ends_rows = true};
}

class BinaryFramer : public Framer {
 public:
  explicit BinaryFramer(const Layout& layout) {
    for (const KeyField& key : layout.key) last_key_field_ = std::max(last_key_field_, key.field);
  }

  std::optional<Frame> next(std::string_view bytes, bool last) override {
    if (header_due_) return read_header(bytes, last);
    if (extension_left_ > 0) {
      const std::size_t size = std::min(extension_left_, bytes.size());
      extension_left_ -= size;
      return common(size, false);
    }
    const std::optional<Frame> frame = read_row(bytes);
    if (frame) row_ = {};
    return !frame && last ? verdict(bytes.size()) : frame;
  }

 private:
  struct Progress {
    std::size_t scanned = kCountBytes;
    std::size_t fields = 0;
  };

  std::optional<Frame> read_header(std::string_view bytes, bool last) {
    if (bytes.size() < kHeaderBytes)
      return last ? std::optional(common(bytes.size(), true)) : std::nullopt;
    header_due_ = false;
    const auto extension = load_big<std::int32_t>(&bytes[kHeaderBytes - kLengthBytes]);
    extension_left_ = static_cast<std::size_t>(extension);
    return common(kHeaderBytes, extension < 0 || !bytes.starts_with(kSignature));
  }

  std::optional<Frame> read_row(std::string_view bytes) {
    if (bytes.size() < kCountBytes) return std::nullopt;
    const auto count = load_big<std::int16_t>(&bytes[0]);
    if (count == -1) {
      Frame trailer = common(kCountBytes, true);
      trailer.lines = trailer.lines_if_first = 1;
      return trailer;
    }
    // All rows have as many fields as the statement has columns.
    if (!field_count_) field_count_ = count;
    if (count != field_count_ || std::cmp_less_equal(count, last_key_field_))
      return verdict(kCountBytes);

    for (; std::cmp_less(row_.fields, count); ++row_.fields) {
      if (bytes.size() < row_.scanned + kLengthBytes) return std::nullopt;
      const auto length = load_big<std::int32_t>(&bytes[row_.scanned]);
      row_.scanned += kLengthBytes;
      if (length < -1) return verdict(row_.scanned);
      row_.scanned += static_cast<std::size_t>(std::max(length, 0));
    }
    if (bytes.size() < row_.scanned) return std::nullopt;
    return Frame{.size = row_.scanned, .content = bytes.substr(0, row_.scanned)};
  }

  std::size_t last_key_field_ = 0;
  bool header_due_ = true;
  std::size_t extension_left_ = 0;
  std::optional<std::int16_t> field_count_;
  Progress row_;
};

}  // namespace

std::unique_ptr<Framer> make_binary_framer(const Layout& layout) {
  return std::make_unique<BinaryFramer>(layout);
}

}  // namespace shoal::copy
