#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/meters.h"

namespace shoal::http {

// Prometheus's text format. Samples belong to the family that was begun last.
class Exposition {
 public:
  using Labels = std::vector<std::pair<std::string_view, std::string>>;

  Exposition& family(std::string_view name, std::string_view type, std::string_view help);
  void add(const Labels& labels, double value) { write("", labels, value); }
  void add(const Labels& labels, const Meter& meter) {
    add(labels, static_cast<double>(meter.value()));
  }
  void add(Labels labels, const Histogram& histogram);

  const std::string& text() const { return text_; }

 private:
  void write(std::string_view suffix, const Labels& labels, double value);

  std::string name_, text_;
};

}  // namespace shoal::http
