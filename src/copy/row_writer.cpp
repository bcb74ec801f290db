#include "copy/row_writer.h"

#include "base/bytes.h"
#include "base/error.h"

namespace shoal::copy {
namespace {

std::string_view take(std::string_view& rest, std::size_t size) {
  if (size > rest.size()) throw Error("08P01", "a shard sent a malformed row");
  const std::string_view bytes = rest.substr(0, size);
  rest.remove_prefix(size);
  return bytes;
}

}  // namespace

RowWriter::RowWriter(const Syntax& syntax, std::vector<bool> force_quote)
    : syntax_(syntax), force_quote_(std::move(force_quote)) {
  const auto mark = [this](char byte, char as) { special_[static_cast<unsigned char>(byte)] = as; };
  mark(syntax.delimiter, syntax.delimiter);
  if (syntax.format == Format::csv) {
    for (const char byte : {syntax.quote, '\n', '\r'}) mark(byte, byte);
    return;
  }
  constexpr std::string_view kEscaped = "\b\f\n\r\t\v\\", kLetters = "bfnrtv\\";
  for (std::size_t i = 0; i < kEscaped.size(); ++i) mark(kEscaped[i], kLetters[i]);
}

void RowWriter::write(std::string_view data_row, std::string& out) const {
  take(data_row, 2);
  for (std::size_t column = 0; column < force_quote_.size(); ++column) {
    if (column > 0) out += syntax_.delimiter;
    const auto size = load_big<std::uint32_t>(&take(data_row, 4)[0]);
    if (size == UINT32_MAX) {
      out += syntax_.null;
    } else if (syntax_.format == Format::csv) {
      write_csv(take(data_row, size), force_quote_[column], out);
    } else {
      write_text(take(data_row, size), out);
    }
  }
  out += '\n';
}

std::size_t RowWriter::plain_length(std::string_view value) const {
  std::size_t length = 0;
  while (length < value.size() && special_[static_cast<unsigned char>(value[length])] == 0)
    ++length;
  return length;
}

void RowWriter::write_text(std::string_view value, std::string& out) const {
  for (;;) {
    out += take(value, plain_length(value));
    if (value.empty()) return;
    out += '\\';
    out += special_[static_cast<unsigned char>(take(value, 1)[0])];
  }
}

void RowWriter::write_csv(std::string_view value, bool force_quote, std::string& out) const {
  const bool reads_as_end = force_quote_.size() == 1 && value == "\\.";
  if (!force_quote && !reads_as_end && value != syntax_.null &&
      plain_length(value) == value.size()) {
    out += value;
    return;
  }
  out += syntax_.quote;
  for (const char byte : value) {
    if (byte == syntax_.quote || byte == syntax_.escape) out += syntax_.escape;
    out += byte;
  }
  out += syntax_.quote;
}

}  // namespace shoal::copy
