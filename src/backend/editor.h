#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace shoal::backend {

// Changes statements on their way to one shard, without the client seeing it.
class Editor {
 public:
  virtual ~Editor() = default;
  // Nothing if `sql` stays as it is.
  virtual std::optional<std::string> edit(std::string_view sql) = 0;
  // Likewise, and changes `id` to name the result's prepared form; 0 for none.
  virtual std::optional<std::string> edit_prepared(std::string_view sql, std::uint64_t& id) {
    auto edited = edit(sql);
    if (edited) id = 0;
    return edited;
  }
  // Takes the data of a COPY in pieces cut anywhere. The result is valid until the next call.
  virtual std::string_view edit_copy_data(std::string_view bytes, bool last) = 0;
  // Makes an error in the latest statement read as if that had not been changed.
  virtual void restore(Error& error) const = 0;
};

}  // namespace shoal::backend
