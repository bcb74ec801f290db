#pragma once

#include <string_view>

namespace shoal::backend {

// Throws for a setting, named in lower case, in which the shards' own SQL keeps its state. A client
// that changed one could have a check skipped.
void refuse_reserved_setting(std::string_view name);

}  // namespace shoal::backend
