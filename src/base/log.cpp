#include "base/log.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/spdlog.h>

#include <atomic>
#include <nlohmann/json.hpp>

namespace shoal::log {
namespace {

std::atomic<bool> uses_json = false;

spdlog::logger& text_logger() {
  static const auto instance = spdlog::stderr_color_mt("shoal");
  return *instance;
}

spdlog::logger& json_logger() {
  static const auto instance = [] {
    auto logger = spdlog::stderr_logger_mt("json");
    logger->set_pattern(R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l","message":%v})",
                        spdlog::pattern_time_type::utc);
    return logger;
  }();
  return *instance;
}

void write(spdlog::level::level_enum level, std::string_view message) {
  if (!uses_json) return text_logger().log(level, message);
  const std::string quoted =
      nlohmann::json(message).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  json_logger().log(level, std::string_view(quoted));
}

}  // namespace

void use_json(bool is_wanted) {
  uses_json = is_wanted;
}

void info(std::string_view message) {
  write(spdlog::level::info, message);
}

void warning(std::string_view message) {
  write(spdlog::level::warn, message);
}

}  // namespace shoal::log
