#pragma once

#include <nlohmann/json.hpp>

#include "http/message.h"

namespace shoal::http {

using Json = nlohmann::json;

// {"code", "message", "detail", "hint"}
Json json_of(const Error& error);

// Bytes that are not UTF-8 are replaced.
Response json_response(const Json& body, unsigned status = 200);

}  // namespace shoal::http
