#pragma once

#include <optional>
#include <string_view>

#include "http/message.h"

namespace shoal::http {

// The file of web/ at this path, if there is one.
std::optional<Response> find_asset(std::string_view path);

}  // namespace shoal::http
