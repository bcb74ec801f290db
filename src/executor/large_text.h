#pragma once

#include <functional>
#include <string_view>

#include "executor/context.h"

// Keeps the parsing of long statements off the event loop, where other clients would wait for it.
namespace shoal::executor {

inline bool is_large(std::string_view sql) {
  return sql.size() > 8 * 1024;
}

// Runs `work` on another thread. Huge texts take turns, which bounds the memory of their trees.
Task<> offload_parsing(net::Loop& loop, std::string_view sql, std::function<void()> work);

// Has the members' editors prepare a large statement that is about to be sent. It must follow
// `enlist`, which installs them.
Task<> edit_ahead(Context& context, const transaction::Group& group, std::string_view sql);

}  // namespace shoal::executor
