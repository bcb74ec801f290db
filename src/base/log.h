#pragma once

#include <string_view>

// Thread-safe logging to standard error. Keeps spdlog's headers out of every other file.
namespace shoal::log {

// From now on each line is a JSON object, or else text.
void use_json(bool is_wanted);

void info(std::string_view message);
void warning(std::string_view message);

}  // namespace shoal::log
