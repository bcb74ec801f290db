#include "copy/widener.h"

#include <utility>

#include "base/bytes.h"
#include "base/error.h"

namespace shoal::copy {
namespace {

std::string field(const Layout& layout, const std::optional<std::string>& value) {
  std::string out;
  if (layout.format == Format::binary) {
    append_big(out, value ? static_cast<std::int32_t>(value->size()) : -1);
    return out + value.value_or("");
  }
  if (!value) return layout.null + layout.delimiter;
  const bool csv = layout.format == Format::csv;
  for (const char c : *value) {
    if (csv && (c == layout.quote || c == layout.escape)) out += layout.escape;
    if (!csv && (c == '\\' || c == layout.delimiter || c == '\n' || c == '\r')) out += '\\';
    out += c;
  }
  return (csv ? layout.quote + out + layout.quote : out) + layout.delimiter;
}

}  // namespace

Widener::Widener(const Layout& layout, const std::vector<std::string>& names, const Fields& values)
    : binary_(layout.format == Format::binary),
      count_(values.size()),
      max_row_bytes_(layout.max_row_bytes),
      framer_(binary_ ? make_binary_framer(layout) : make_line_framer(layout)) {
  for (const auto& value : values) row_prefix_ += field(layout, value);
  if (binary_) return;
  for (const std::string& name : names) header_prefix_ += field(layout, name);
}

std::string_view Widener::feed(std::string_view bytes, bool last) {
  output_.clear();
  unfinished_ += bytes;
  std::string_view rest = unfinished_;
  while (!rest.empty() && !ended_) {
    const std::optional<Frame> frame = framer_->next(rest, last);
    if (!frame) break;
    pass_on(*frame, rest.substr(0, frame->size));
    rest.remove_prefix(frame->size);
  }
  if (ended_) output_ += std::exchange(rest, {});
  if (rest.size() > max_row_bytes_) throw Error("54000", "row in COPY data is too long");
  unfinished_.erase(0, unfinished_.size() - rest.size());
  return output_;
}

void Widener::pass_on(const Frame& frame, std::string_view bytes) {
  ended_ = frame.ends_rows;
  if (frame.kind == Frame::Kind::common) output_ += header_prefix_;
  // Bad framing in binary begins as a row does, and must not pass for one that is whole.
  const bool counts_fields =
      binary_ && frame.kind != Frame::Kind::common && bytes.size() >= sizeof(std::int16_t);
  if (counts_fields) {
    append_big(output_, static_cast<std::uint16_t>(load_big<std::uint16_t>(&bytes[0]) + count_));
    bytes.remove_prefix(sizeof(std::int16_t));
  }
  if (counts_fields || frame.kind == Frame::Kind::row) output_ += row_prefix_;
  output_ += bytes;
}

}  // namespace shoal::copy
