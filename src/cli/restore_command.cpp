#include "cli/restore_command.h"

#include <fmt/core.h>

#include "base/error.h"
#include "metastore/restore.h"

namespace shoal::cli {
namespace {

struct RestoreArguments {
  std::string url;
  std::vector<std::string> shards;
  bool is_without_point = false;
};

void restore(const RestoreArguments& arguments) {
  metastore::RestoredServers servers{arguments.url, {}, !arguments.is_without_point};
  for (const std::string& shard : arguments.shards) {
    const auto equals = shard.find('=');
    // The text is left out, as it may hold a password.
    if (equals == std::string::npos || shard.find("://") < equals ||
        !servers.urls.emplace(shard.substr(0, equals), shard.substr(equals + 1)).second) {
      throw CLI::ValidationError("--shard takes NAME=URL, once for each shard");
    }
  }
  const std::string point = metastore::finish_restore(servers);
  fmt::print(
      "The servers are now a cluster of their own{}. Start a router with `shoal serve URL`.\n",
      point.empty() ? "" : fmt::format(", as of \"{}\"", point));
}

}  // namespace

void add_restore(CLI::App& app) {
  const auto arguments = std::make_shared<RestoreArguments>();
  auto& command =
      *app.add_subcommand("restore", "Make restored servers a cluster, apart from the original");
  command.add_option("URL", arguments->url, "libpq connection string of the restored home shard")
      ->required();
  command.add_option("--shard", arguments->shards, "The restored server of each other shard")
      ->type_name("NAME=URL")
      ->allow_extra_args(false);
  command.add_flag("--without-point", arguments->is_without_point,
                   "They were not restored to a point of shoal.restore_point");
  command.callback([arguments] { restore(*arguments); });
}

}  // namespace shoal::cli
