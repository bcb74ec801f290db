#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "copy/framer.h"

namespace shoal::copy {

// Puts the same fields in front of every row of a COPY stream. In front, they leave a row with too
// few or too many fields the error that it had.
class Widener {
 public:
  using Fields = std::vector<std::optional<std::string>>;

  // `values` are in the stream's format, text or binary, and not yet escaped.
  Widener(const Layout& layout, const std::vector<std::string>& names, const Fields& values);

  // Takes the stream in pieces cut anywhere. The result is valid until the next call.
  std::string_view feed(std::string_view bytes, bool last);
  // What each row begins with, or in binary what follows its count.
  const std::string& prefix() const { return row_prefix_; }

 private:
  void pass_on(const Frame& frame, std::string_view bytes);

  bool binary_;
  std::size_t count_;
  std::size_t max_row_bytes_;
  std::unique_ptr<Framer> framer_;
  std::string header_prefix_;
  std::string row_prefix_;
  std::string unfinished_;  // The start of a frame.
  std::string output_;
  bool ended_ = false;
};

}  // namespace shoal::copy
