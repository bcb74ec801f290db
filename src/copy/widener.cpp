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
    : layout_(layout), binary_(layout.format == Format::binary), count_(names.size()) {
  layout_.key.clear();  // The key's place may count the added fields.
  framer_ = binary_ ? make_binary_framer(layout_) : make_line_framer(layout_);
  for (const auto& value : values) row_prefix_ += field(layout, value);
  if (binary_) return;
  for (const std::string& name : names) header_prefix_ += field(layout, name);
}

std::string_view Widener::feed(std::string_view bytes, bool last) {
  take(bytes, last);
  return give(nullptr);
}

void Widener::take(std::string_view bytes, bool last) {
  waiting_ += bytes;
  while (cut_bytes_ < waiting_.size() && !ended_) {
    const auto frame = framer_->next(std::string_view(waiting_).substr(cut_bytes_), last);
    if (!frame) break;
    if (gets_fields(cuts_.emplace_back(Cut{frame->kind, frame->size}))) ++waiting_rows_;
    cut_bytes_ += frame->size;
    ended_ = frame->ends_rows;
  }
  if (!ended_ && waiting_.size() - cut_bytes_ > layout_.max_row_bytes)
    throw Error("54000", "row in COPY data is too long");
}

// Bad framing in binary begins as a row does, and must not pass for one that is whole.
bool Widener::gets_fields(const Cut& cut) const {
  if (!binary_) return cut.kind == Frame::Kind::row;
  return cut.kind != Frame::Kind::common && cut.size >= sizeof(std::int16_t);
}

std::string_view Widener::give(const Source& source) {
  output_.clear();
  std::string_view rest = waiting_;
  std::size_t row = 0;
  for (const Cut& cut : cuts_) {
    std::string_view bytes = rest.substr(0, cut.size);
    rest.remove_prefix(cut.size);
    if (cut.kind == Frame::Kind::common) output_ += header_prefix_;
    if (gets_fields(cut)) {
      if (binary_) {
        append_big(output_,
                   static_cast<std::uint16_t>(load_big<std::uint16_t>(&bytes[0]) + count_));
        bytes.remove_prefix(sizeof(std::int16_t));
      }
      output_ += row_prefix_;
      for (std::size_t i = 0; source && i < count_; ++i) output_ += field(layout_, source(row, i));
      ++row;
    }
    output_ += bytes;
  }
  if (ended_) output_ += std::exchange(rest, {});
  waiting_.erase(0, waiting_.size() - rest.size());
  cuts_.clear();
  cut_bytes_ = waiting_rows_ = 0;
  return output_;
}

}  // namespace shoal::copy
