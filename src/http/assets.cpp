#include "http/assets.h"

#include <utility>

namespace shoal::http {
namespace {

constexpr std::pair<std::string_view, std::string_view> kAssets[] = {
#include "web.inc"
};

std::string_view type_of(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

}  // namespace

std::optional<Response> find_asset(std::string_view path) {
  for (const auto& [name, text] : kAssets) {
    if (name == (path == "/" ? "/index.html" : path))
      return Response{.type = type_of(name), .body = std::string(text)};
  }
  return std::nullopt;
}

}  // namespace shoal::http
