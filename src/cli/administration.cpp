#include "cli/administration.h"

#include "cli/command.h"

namespace shoal::cli {
namespace {

constexpr int kShardIsDown = 3;
constexpr const char* kShardHelp = "The shard's name";

void add_status(CLI::App& app) {
  Command status(app, "status", "Show the shards, routers, tables and jobs");
  status.app.footer("Exits with 3 if a shard does not answer this machine.");
  status.runs([](Console& console, const Call&) {
    if (!console.show_status()) throw CLI::RuntimeError(kShardIsDown);
  });
}

void add_shard(CLI::App& app) {
  auto& group = add_group(app, "shard", "List, add, drain and remove shards");
  const auto then_list = [](const std::string& function) {
    return [function](Console& console, const Call& call) {
      console.call(function, call);
      console.show_shards();
    };
  };
  Command(group, "list", "List the shards").runs([](Console& console, const Call&) {
    console.show_shards();
  });
  Command(group, "add", "Add an empty database as a shard; `shoal rebalance` then fills it")
      .argument("NAME", kShardHelp)
      .argument("SHARD_URL", "libpq connection string of its database")
      .option("region", "REGION", "Its region, for geo keyspaces")
      .runs(then_list("add_shard"));
  Command(group, "alter", "Set a shard's weight or region, for the next rebalance")
      .argument("NAME", kShardHelp)
      .option("weight", "NUMBER", "Its share of the keys, beside the others' weights")
      .option("region", "REGION", "Its region, for geo keyspaces")
      .runs(then_list("alter_shard"));
  Command(group, "drain", "Move all of a shard's keys to the others")
      .argument("NAME", kShardHelp)
      .moves_keys()
      .starts("drain_shard");
  Command(group, "remove", "Take a drained shard out of the cluster")
      .argument("NAME", kShardHelp)
      .runs(then_list("remove_shard"));
  Command(group, "accept-lost-commits", "Go on after a failover that lost part of a commit")
      .calls("accept_lost_commits");
  Command declare(group, "declare-primary",
                  "Make a deposed or restored server its shard's primary");
  declare.app.get_option("--url")
      ->description("libpq connection string of that server")
      ->required();
  declare.app.footer("Whatever only the present primary has is lost.");
  declare.calls("declare_primary");
}

void add_replica(CLI::App& app) {
  auto& group = add_group(app, "replica", "List, add and remove the shards' replicas");
  Command(group, "list", "List the replicas")
      .lists("SELECT * FROM shoal.replicas ORDER BY shard, url", "There are no replicas.");
  Command(group, "add", "Add a streaming replica, to read from and to follow if it is promoted")
      .argument("SHARD", kShardHelp)
      .argument("REPLICA_URL", "libpq connection string of its database")
      .calls("add_replica");
  Command(group, "remove", "Forget a replica")
      .argument("SHARD", kShardHelp)
      .argument("REPLICA_URL", "As `shoal replica list` shows it")
      .calls("remove_replica");
}

void add_rebalance(CLI::App& app) {
  Command command(app, "rebalance", "Spread the keys evenly over the shards, online");
  const auto* dry_run =
      command.app.add_flag("--dry-run")->description("Show what would move, and move nothing");
  command.option("by", "MEASURE", "What to level: slots, size or load [slots]")
      .moves_keys()
      .waits_for_job()
      .runs([dry_run](Console& console, const Call& call) {
        if (dry_run->empty()) return console.follow(console.call("rebalance", call));
        const auto by = call.options.find("by");
        console.show_rows("SELECT * FROM shoal.rebalance_plan(by => $1)",
                          {by == call.options.end() ? "slots" : by->second},
                          "There is nothing to move.");
      });
  command.app.get_option("--by")->check(CLI::IsMember({"slots", "size", "load"}).description(""));
}

void add_job(CLI::App& app) {
  auto& group = add_group(app, "job", "List, follow and steer jobs");
  Command list(group, "list", "List the jobs that are not over, and the latest");
  const auto* all = list.app.add_flag("--all")->description("List every job");
  list.runs([all](Console& console, const Call&) { console.show_jobs(!all->empty()); });

  const auto of_job = [&group](const std::string& verb, const std::string& purpose) {
    Command command(group, verb, purpose);
    command.argument("JOB", "The job's id");
    command.app.get_option("JOB")->check(CLI::TypeValidator<std::int64_t>().description(""));
    return command;
  };
  of_job("wait", "Follow a job until its result serves traffic; fails if the job does")
      .runs([](Console& console, const Call& call) { console.follow(*call.arguments[0]); });
  const auto then_show = [](const std::string& function) {
    return [function](Console& console, const Call& call) {
      console.call(function, call);
      console.show_job(*call.arguments[0]);
    };
  };
  of_job("pause", "Stop a job where it is").runs(then_show("pause"));
  of_job("resume", "Let a paused job go on").runs(then_show("resume"));
  of_job("revert", "Give a job's keys back to the shards that had them").starts("revert");
  of_job("cleanup", "Delete the rows that a job keeps on the old side").starts("cleanup");
}

}  // namespace

void add_administration(CLI::App& app) {
  add_status(app);
  add_shard(app);
  add_replica(app);
  add_rebalance(app);
  add_job(app);
  Command(app, "restore-point", "Mark a point to which all shards can be restored together")
      .argument("NAME", "For recovery_target_name")
      .calls("restore_point");
}

}  // namespace shoal::cli
