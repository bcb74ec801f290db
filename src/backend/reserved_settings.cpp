#include "backend/reserved_settings.h"

#include <fmt/core.h>

#include "backend/router_settings.h"
#include "base/error.h"

namespace shoal::backend {

void refuse_reserved_setting(std::string_view name) {
  if (!name.starts_with("shoal.") || is_own_setting(name)) return;
  // Shoal's own commands name their format, also when they connect to a router.
  if (name == "shoal.format") return;
  std::string names;
  for (const OwnSetting& setting : kOwnSettings)
    names.append(names.empty() ? "" : ", ").append(setting.name);
  throw Error("42602", fmt::format("invalid configuration parameter name \"{}\"", name))
      .detail("\"shoal\" is a reserved prefix.")
      .hint(fmt::format("A session can set {}.", names));
}

}  // namespace shoal::backend
