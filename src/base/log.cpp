#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

namespace shoal::log {
namespace {

spdlog::logger& logger() {
  static const auto instance = spdlog::stderr_color_mt("shoal");
  return *instance;
}

}  // namespace

void info(std::string_view message) {
  logger().log(spdlog::level::info, message);
}

void warning(std::string_view message) {
  logger().log(spdlog::level::warn, message);
}

}  // namespace shoal::log
