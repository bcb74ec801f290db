#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace shoal::sql {

// Bytes of a statement.
struct Span {
  std::size_t begin = 0;
  std::size_t end = 0;
};

// Builds a statement from stretches of another and new text. Rewrites never use the library's
// deparser, which changes the meaning of some statements.
class Splice {
 public:
  // Pairs of offsets (in the result, in the source) where copied stretches begin.
  using Origins = std::vector<std::pair<std::size_t, std::size_t>>;

  explicit Splice(std::string_view source) : source_(source) {}

  Splice& copy(Span span) {
    origins_.emplace_back(text_.size(), span.begin);
    return add(source_.substr(span.begin, span.end - span.begin));
  }
  Splice& copy_from(std::size_t begin) { return copy({begin, source_.size()}); }
  Splice& add(std::string_view text) {
    text_ += text;
    return *this;
  }

  std::string take_text() { return std::move(text_); }
  Origins take_origins() { return std::move(origins_); }

 private:
  std::string_view source_;
  std::string text_;
  Origins origins_;
};

}  // namespace shoal::sql
