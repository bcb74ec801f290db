#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "copy/framer.h"

namespace shoal::copy {

// Puts fields in front of every row of a COPY stream. In front, they leave a row with too
// few or too many fields the error that it had.
class Widener {
 public:
  using Fields = std::vector<std::optional<std::string>>;

  using Source = std::function<std::string(std::size_t row, std::size_t column)>;

  // Values are in the stream's format, text or binary, and not yet escaped. `values` are those of
  // every row, or none if `give` gets them.
  Widener(const Layout& layout, const std::vector<std::string>& names, const Fields& values);

  // Takes the stream in pieces cut anywhere. The result is valid until the next call.
  std::string_view feed(std::string_view bytes, bool last);
  // What each row begins with, or in binary what follows its count.
  const std::string& prefix() const { return row_prefix_; }

  // The same in two steps, for values that differ from row to row.
  void take(std::string_view bytes, bool last);
  std::size_t waiting_rows() const { return waiting_rows_; }
  std::size_t waiting_bytes() const { return waiting_.size(); }
  std::string_view give(const Source& source);

 private:
  struct Cut {
    Frame::Kind kind;
    std::size_t size;
  };

  bool gets_fields(const Cut& cut) const;

  Layout layout_;
  bool binary_;
  std::size_t count_;
  std::unique_ptr<Framer> framer_;
  std::string header_prefix_;
  std::string row_prefix_;
  std::string waiting_;  // The frames in `cuts_`, and then the start of another.
  std::vector<Cut> cuts_;
  std::size_t cut_bytes_ = 0;
  std::size_t waiting_rows_ = 0;
  std::string output_;
  bool ended_ = false;
};

}  // namespace shoal::copy
