#include "http/exposition.h"

#include <fmt/core.h>

#include "http/json.h"

namespace shoal::http {
namespace {

double in_seconds(std::int64_t microseconds) {
  return static_cast<double>(microseconds) / 1e6;
}

// A scraper refuses the whole page for one byte that is not UTF-8.
std::string quote_label(const std::string& value) {
  std::string quoted = "\"";
  for (const char c : Json::parse(json_response(value).body).get<std::string>()) {
    if (c == '\\' || c == '"' || c == '\n') quoted += '\\';
    quoted += c == '\n' ? 'n' : c;
  }
  return quoted + '"';
}

}  // namespace

Exposition& Exposition::family(std::string_view name, std::string_view type,
                               std::string_view help) {
  name_ = name;
  text_ += fmt::format("# HELP {0} {1}\n# TYPE {0} {2}\n", name, help, type);
  return *this;
}

void Exposition::add(Labels labels, const Histogram& histogram) {
  const auto& bounds = Histogram::kMicroseconds;
  double count = 0;
  labels.emplace_back("le", "");
  for (std::size_t i = 0; i <= bounds.size(); ++i) {
    labels.back().second = i < bounds.size() ? fmt::format("{}", in_seconds(bounds[i])) : "+Inf";
    count += static_cast<double>(histogram.buckets[i].value());
    write("_bucket", labels, count);
  }
  labels.pop_back();
  write("_sum", labels, in_seconds(histogram.microseconds.value()));
  write("_count", labels, count);
}

void Exposition::write(std::string_view suffix, const Labels& labels, double value) {
  text_.append(name_).append(suffix);
  for (char separator = '{'; const auto& [name, text] : labels)
    text_ += fmt::format("{}{}={}", std::exchange(separator, ','), name, quote_label(text));
  text_ += fmt::format("{} {}\n", labels.empty() ? "" : "}", value);
}

}  // namespace shoal::http
