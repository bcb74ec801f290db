#include "cli/commands.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <optional>

#include "base/error.h"
#include "base/log.h"
#include "cli/administration.h"
#include "cli/advise.h"
#include "cli/config_file.h"
#include "cli/doctor.h"
#include "cli/local.h"
#include "cli/node.h"
#include "cli/remedies.h"
#include "cli/restore_command.h"
#include "cli/secret_arguments.h"
#include "cli/table.h"
#include "metastore/metastore.h"

namespace shoal::cli {
namespace {

struct Arguments {
  std::string url;
  std::string name = "s0";
  std::optional<std::string> config;
  std::optional<std::string> listen;
  std::optional<std::string> http;
  std::optional<std::uint16_t> port;
  LocalOptions local;

  ConfigSource config_source() const {
    return {config, [this](frontend::Config& router) {
              if (listen) router.listen = parse_listen_address(*listen);
              if (http) router.http = parse_listen_address(*http);
              if (port) router.listen.port = std::to_string(*port);
            }};
  }
};

void add_url(CLI::App& command, Arguments& arguments) {
  command.add_option("URL", arguments.url, "libpq connection string of the home shard's database")
      ->required();
}

void add_config(CLI::App& command, Arguments& arguments) {
  command
      .add_option("--http", arguments.http, "Serve the dashboard, metrics and health checks here")
      ->type_name("HOST:PORT")
      ->take_last();
  command.add_option("--config", arguments.config, "The router's settings, in TOML")
      ->type_name("FILE");
}

void add_init(CLI::App& app, Arguments& arguments) {
  auto& command = *app.add_subcommand("init", "Make an existing database the home shard");
  add_url(command, arguments);
  command.add_option("--name", arguments.name, "The shard's name")->capture_default_str();
  command.callback([&arguments] {
    metastore::initialize(arguments.url, arguments.name);
    fmt::print("The database is now the home shard, {}. Start a router with `shoal serve URL`.\n",
               arguments.name);
  });
}

void add_serve(CLI::App& app, Arguments& arguments) {
  auto& command = *app.add_subcommand("serve", "Run a router");
  add_url(command, arguments);
  command.add_option("--listen", arguments.listen, "Where clients connect [127.0.0.1:6432]")
      ->type_name("HOST:PORT");
  add_config(command, arguments);
  command.callback([&arguments] {
    const auto source = arguments.config_source();
    const auto config = source.read();
    log::use_json(config.logs_json);
    Daemon daemon;
    Node(arguments.url, source, config).run(daemon);
  });
}

void add_local(CLI::App& app, Arguments& arguments) {
  auto& command = *app.add_subcommand("local", "Run PostgreSQL servers and a router in one folder");
  command.add_option("--dir", arguments.local.folder, "Where the data lives")
      ->type_name("DIR")
      ->required();
  command
      .add_option("--shards", arguments.local.shards,
                  "Servers in the folder; a larger number adds shards [4]")
      ->check(CLI::Range(1, kMaxLocalShards));
  command
      .add_option("--replicas", arguments.local.replicas,
                  "Streaming replicas of each shard [0, or as last time]")
      ->check(CLI::Range(0, kMaxLocalReplicas));
  command.add_option("--port", arguments.port, "The router's port; 0 picks one [6432]")
      ->check(CLI::Range(0, 65535));
  command.add_option("--pg-bin", arguments.local.programs, "The folder of initdb and postgres")
      ->type_name("DIR");
  add_config(command, arguments);
  command.callback([&arguments] { run_local(arguments.local, arguments.config_source()); });
}

// Lists what `add` adds under a heading of its own in the help.
void add_section(CLI::App& app, const std::string& heading, void (*add)(CLI::App&)) {
  const std::size_t earlier = app.get_subcommands(nullptr).size();
  add(app);
  const auto commands = app.get_subcommands(nullptr);
  for (CLI::App* command : std::span(commands).subspan(earlier)) command->group(heading);
}

// The last command that the arguments have named, or the program itself.
CLI::App& last_command(CLI::App& app) {
  const auto named = app.get_subcommands();
  return named.empty() ? app : last_command(*named.front());
}

std::string full_name(const CLI::App& command) {
  const CLI::App* parent = command.get_parent();
  return (parent != nullptr ? full_name(*parent) + ' ' : "") + command.get_name();
}

std::string usage_hint(CLI::App& command) {
  std::vector<std::string> words;
  for (const CLI::App* next : command.get_subcommands(nullptr)) words.push_back(next->get_name());
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames()) words.push_back("--" + name);
  }
  const auto unknown = command.remaining();
  return fmt::format("{} See `{} --help`.", unknown.empty() ? "" : suggest(unknown.front(), words),
                     full_name(command));
}

// libpq's messages span lines, so all white space is folded.
void report(std::initializer_list<std::string_view> sentences) {
  std::string line = "shoal:";
  for (const auto sentence : sentences) {
    std::istringstream words{std::string(sentence)};
    for (std::string word; words >> word;) line += ' ' + word;
    if (!line.ends_with('.') && !line.ends_with('?')) line += '.';
  }
  fmt::print(stderr, "{}\n", printable(line));
}

}  // namespace

int run(int argc, char** argv) {
  CLI::App app("Shoal makes many PostgreSQL servers work as one database.", "shoal");
  app.set_version_flag("--version", "shoal " SHOAL_VERSION);
  app.require_subcommand(0, 1);
  Arguments arguments;
  add_advise(app);
  add_local(app, arguments);
  add_restore(app);
  add_init(app, arguments);
  add_serve(app, arguments);
  add_doctor(app);
  add_section(app, "Commands for a cluster's servers and jobs", add_administration);
  add_section(app, "Commands for its data", add_data_commands);
  const SecretArguments given(argc, argv);
  try {
    app.parse(given.reversed());
    // Checked last, so that a misspelled command is reported by name.
    if (!last_command(app).get_subcommands(nullptr).empty()) throw CLI::RequiredError("A command");
    return 0;
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::RuntimeError& outcome) {
    return outcome.get_exit_code();
  } catch (const CLI::ParseError& error) {
    report({given.without_passwords(error.what()), usage_hint(last_command(app))});
    return 2;
  } catch (const Error& error) {
    report({given.without_passwords(error.what()), error.get('D'), remedy_for(error)});
  } catch (const std::exception& error) {
    report({given.without_passwords(error.what())});
  }
  return 1;
}

}  // namespace shoal::cli
