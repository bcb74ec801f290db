#include "cli/administration.h"

#include <fmt/format.h>

#include "base/text.h"
#include "cli/console.h"

namespace shoal::cli {
namespace {

constexpr int kShardIsDown = 3;

struct Request {
  ConsoleOptions console;
  std::string name;
  std::string shard_url;
  std::string region;
  std::string max_rate;
  std::string keep = "1 hour";
  std::string measure = "slots";
  std::int64_t job = 0;
  bool dry_run = false;
  bool all = false;
};

// One command, and the options that several have.
class Command {
 public:
  using Action = std::function<void(Console&, const Request&)>;

  Command(CLI::App& parent, const std::string& name, const std::string& purpose, Action action)
      : app(*parent.add_subcommand(name, purpose)), request(std::make_shared<Request>()) {
    app.add_option("--url", request->console.url,
                   "libpq connection string of a router [the PG* variables]")
        ->type_name("URL");
    app.add_flag("--json", request->console.json, "Print JSON");
    app.callback([given = request, action = std::move(action)] {
      Console console(given->console);
      action(console, *given);
    });
  }

  Command& of_shard() {
    app.add_option("NAME", request->name, "The shard's name")->required();
    return *this;
  }

  Command& of_job() {
    app.add_option("JOB", request->job, "The job's id")->required();
    return *this;
  }

  Command& starts_job() {
    app.add_flag("--no-wait", request->console.no_wait, "Start the job, and do not wait for it");
    app.footer("The job goes on if this command is interrupted.");
    return *this;
  }

  Command& moves_keys() {
    app.add_option("--max-rate", request->max_rate, "Copy at most this much a second, such as 20MB")
        ->type_name("SIZE");
    app.add_option("--keep", request->keep,
                   "Keep the old side current this long, for a revert [1 hour]")
        ->type_name("INTERVAL");
    return starts_job();
  }

  CLI::App& app;
  const std::shared_ptr<Request> request;
};

constexpr const char* kMoveArguments = "max_rate => nullif($1::text, ''), keep => $2::interval";

void add_status(CLI::App& app) {
  Command(app, "status", "Show the shards, routers, tables and jobs",
          [](Console& console, const Request&) {
            if (!console.show_status()) throw CLI::RuntimeError(kShardIsDown);
          })
      .app.footer("Exits with 3 if a shard does not answer this machine.");
}

void add_shard(CLI::App& app) {
  auto& group = *app.add_subcommand("shard", "List, add, drain and remove shards");
  group.require_subcommand(1);
  const Command list(group, "list", "List the shards",
                     [](Console& console, const Request&) { console.show_shards(); });

  Command add(group, "add", "Add an empty database as a shard; `shoal rebalance` then fills it",
              [](Console& console, const Request& request) {
                console.call("add_shard($1, $2, nullif($3::text, ''))",
                             {request.name, request.shard_url, request.region});
                console.show_shards();
              });
  add.of_shard()
      .app
      .add_option("SHARD_URL", add.request->shard_url, "libpq connection string of its database")
      ->required();
  add.app.add_option("--region", add.request->region, "Its region, for geo keyspaces");

  Command(group, "drain", "Move all of a shard's keys to the others",
          [](Console& console, const Request& request) {
            console.follow(console.call(fmt::format("drain_shard($3::text, {})", kMoveArguments),
                                        {request.max_rate, request.keep, request.name}));
          })
      .of_shard()
      .moves_keys();

  Command(group, "remove", "Take a drained shard out of the cluster",
          [](Console& console, const Request& request) {
            console.call("remove_shard($1)", {request.name});
            console.show_shards();
          })
      .of_shard();
}

void add_rebalance(CLI::App& app) {
  Command command(
      app, "rebalance", "Spread the keys evenly over the shards, online",
      [](Console& console, const Request& request) {
        const std::string by = "by => " + quote_literal(request.measure);
        if (request.dry_run) {
          return console.show_rows(fmt::format("SELECT * FROM shoal.rebalance_plan({})", by),
                                   "There is nothing to move.");
        }
        console.follow(console.call(fmt::format("rebalance({}, {})", kMoveArguments, by),
                                    {request.max_rate, request.keep}));
      });
  command.moves_keys().app.add_flag("--dry-run", command.request->dry_run,
                                    "Show what would move, and move nothing");
  command.app.add_option("--by", command.request->measure, "What to level [slots]")
      ->check(CLI::IsMember({"slots", "size", "load"}));
}

void add_job(CLI::App& app) {
  auto& group = *app.add_subcommand("job", "List, follow and steer jobs");
  group.require_subcommand(1);
  const Command list(
      group, "list", "List the jobs that are not over, and the latest",
      [](Console& console, const Request& request) { console.show_jobs(request.all); });
  list.app.add_flag("--all", list.request->all, "List every job");

  Command(
      group, "wait", "Follow a job until its result serves traffic; fails if the job does",
      [](Console& console, const Request& request) { console.follow(std::to_string(request.job)); })
      .of_job();

  const auto steer = [&group](const std::string& verb, const std::string& purpose) {
    Command(group, verb, purpose, [verb](Console& console, const Request& request) {
      const std::string id = std::to_string(request.job);
      console.call(verb + "($1::bigint)", {id});
      console.show_job(id);
    }).of_job();
  };
  steer("pause", "Stop a job where it is");
  steer("resume", "Let a paused job go on");

  const auto start = [&group](const std::string& verb, const std::string& purpose) {
    Command(group, verb, purpose,
            [verb](Console& console, const Request& request) {
              console.follow(console.call(verb + "($1::bigint)", {std::to_string(request.job)}));
            })
        .of_job()
        .starts_job();
  };
  start("revert", "Give a job's keys back to the shards that had them");
  start("cleanup", "Delete the rows that a job keeps on the old side");
}

}  // namespace

void add_administration(CLI::App& app) {
  add_status(app);
  add_shard(app);
  add_rebalance(app);
  add_job(app);
}

}  // namespace shoal::cli
