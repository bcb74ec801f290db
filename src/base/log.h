#pragma once

#include <string_view>

// Thread-safe logging to standard error. Keeps spdlog's headers out of every other file.
namespace shoal::log {

void info(std::string_view message);
void warning(std::string_view message);

}  // namespace shoal::log
