#include "mirror/mirror.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "metastore/mirror_upkeep.h"
#include "mirror/applier.h"
#include "mirror/copier.h"
#include "mirror/verifier.h"
#include "types/encoding.h"

namespace shoal::mirror {
namespace {

void publish_tables(const Crew& crew, Connection& source, const MirrorPlan& plan) {
  using namespace std::chrono_literals;
  if (source.query("SELECT FROM pg_publication WHERE pubname = $1", {plan.name}).empty()) {
    source.query("SELECT shoal.create_publication($1)", {plan.name});
  }
  for (const MirroredTable& table : plan.tables) {
    for (metastore::Duration pause = 25ms;; pause = std::min<metastore::Duration>(2 * pause, 1s)) {
      try {
        source.query("SELECT shoal.publish($1, $2)", {std::to_string(plan.id), table.name});
        break;
      } catch (const Error& error) {
        if (error.sqlstate() != "55P03" && error.sqlstate() != "40P01") throw;
      }
      crew.pause(pause);
    }
  }
}

std::string as_utf8(const std::string& text, const std::string& encoding) {
  if (auto converted = types::to_server_encoding(text, {.client = encoding})) return *converted;
  std::string plain = text;
  std::ranges::replace_if(plain, [](char byte) { return (byte & 0x80) != 0; }, '?');
  return plain;
}

}  // namespace

struct Mirror::State {
  State(const Crew& crew, std::int64_t id, ShardId from)
      : source(crew, from), plan(source, id, from) {}

  // Rows, and so errors, come in the servers' encoding.
  template <typename Step>
  auto with_utf8_errors(const Step& step) {
    try {
      return step();
    } catch (const Error& error) {
      Error::Fields fields = error.fields();
      for (auto& [code, text] : fields) text = as_utf8(text, encoding);
      throw Error(std::move(fields));
    }
  }

  RowConnection source;
  const std::string encoding = source.value("SHOW server_encoding");
  const MirrorPlan plan;
  std::optional<Follower> follower;
};

Mirror::Mirror(const Crew& crew, std::int64_t id, ShardId from)
    : crew_(crew), id_(id), from_(from) {}

Mirror::~Mirror() = default;

Mirror::State& Mirror::state() {
  if (!state_) state_ = std::make_unique<State>(crew_, id_, from_);
  return *state_;
}

bool Mirror::is_intact() {
  const MirrorPlan& plan = state().plan;
  return state().source.holds("SELECT shoal.has_whole_stream($1)", {std::to_string(plan.id)}) &&
         std::ranges::all_of(plan.targets, [&](const MirrorPlan::Target& target) {
           RowConnection connection(crew_, target.shard);
           return read_position(connection, plan).has_value();
         });
}

std::int64_t Mirror::estimate_bytes() {
  std::int64_t bytes = 0;
  for (const MirrorPlan::Part& part : state().plan.parts) {
    bytes +=
        std::stoll(state().source.value("SELECT shoal.bytes_to_copy($1, $2)",
                                        {state().plan.tables[part.table].name, part.condition}));
  }
  return bytes;
}

// A position is stored last, on a connection that any crash since the first would have ended. Its
// commit makes all before it durable.
void Mirror::copy(Meter& meter) {
  state().with_utf8_errors([&, &plan = state().plan] {
    state().follower.reset();
    std::map<ShardId, RowConnection> targets;
    for (const MirrorPlan::Target& target : plan.targets) {
      targets.emplace(target.shard, RowConnection(crew_, target.shard));
      erase_position(targets.at(target.shard), plan);
    }
    state().source.query("SELECT shoal.drop_slot($1)", {plan.name});
    Meter unlimited(0);
    for (const MirrorPlan::Part& part : plan.parts) {
      sweep_table(crew_, targets.at(part.to), plan.tables[part.table].name, part.keys, unlimited);
    }
    publish_tables(crew_, state().source, plan);
    changes::Stream stream = open_stream(crew_, plan.from);
    const changes::NewSlot slot = stream.create_slot(plan.name, /*is_temporary=*/false);
    copy_parts(crew_, plan, state().source, slot.snapshot, meter);
    for (auto& [shard, target] : targets) write_position(target, plan, slot.start);
  });
}

void Mirror::follow() {
  state().with_utf8_errors([&] {
    if (!state().follower) state().follower.emplace(crew_, state().plan);
  });
}

std::int64_t Mirror::lag() {
  return state().with_utf8_errors([&] {
    // What is not flushed is not sent.
    const changes::Lsn end =
        changes::parse_lsn(state().source.value("SELECT pg_current_wal_flush_lsn()"));
    return static_cast<std::int64_t>(end - std::min(end, state().follower.value().applied()));
  });
}

bool Mirror::drain(metastore::Duration limit) {
  return state().with_utf8_errors([&] {
    const auto deadline = metastore::Clock::now() + limit;
    return state().follower.value().await_applied(hurry_followers(state().source), deadline);
  });
}

void Mirror::verify() {
  state().with_utf8_errors([&] { verify_parts(crew_, state().plan, state().follower.value()); });
}

void require_mirrorable(Connection& shard, const std::string& keyspaces) {
  const Rows obstacles = shard.query("SELECT * FROM shoal.move_obstacles($1)", {keyspaces});
  if (obstacles.empty()) return;
  Error error = Error(*obstacles[0][0], *obstacles[0][1]).hint(*obstacles[0][2]);
  std::string others;
  for (const Row& other : std::span(obstacles).subspan(1)) {
    others += fmt::format("{}Also {}. {}", others.empty() ? "" : "\n", *other[1], *other[2]);
  }
  if (!others.empty()) error.set('D', others);
  throw error;
}

void drop_mirrors_except(const Crew& crew, ShardId shard, const std::string& kept) {
  RowConnection connection(crew, shard);
  connection.run("RESET client_encoding");
  connection.query("SELECT shoal.drop_mirrors_except($1::int8[] || shoal.mirror_of_copies())",
                   {kept});
  metastore::restore_identities(connection);
}

void delete_spare_rows(const Crew& crew, ShardId shard, const std::string& keyspace,
                       const std::string& keys, Meter& meter) {
  RowConnection connection(crew, shard);
  connection.run("RESET client_encoding");
  for (const Row& table : connection.query(
           "SELECT relation FROM shoal.keyspace_table WHERE keyspace = $1", {keyspace})) {
    sweep_table(crew, connection, *table[0], keys, meter);
  }
  connection.query("SELECT shoal.mute(true)");  // Its commit makes the others durable.
}

}  // namespace shoal::mirror
