#include "mirror/applier.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <boost/algorithm/hex.hpp>
#include <boost/unordered/unordered_flat_set.hpp>

#include "base/error.h"

namespace shoal::mirror {
namespace {

Connection::Parameters mirror_and_shard(const MirrorPlan& plan) {
  return {std::to_string(plan.id), std::to_string(plan.from)};
}

bool is_truncation(const ChangeBatch::Item& item) {
  return item.before.empty() && item.after.empty();
}

}  // namespace

std::optional<StreamPosition> read_position(Connection& target, const MirrorPlan& plan) {
  // The lock waits for a batch whose router has gone.
  const Rows found = target.query(
      "SELECT commit_lsn, change FROM shoal.mirror_position "
      "WHERE mirror = $1 AND from_shard = $2 FOR SHARE",
      mirror_and_shard(plan));
  if (found.empty()) return std::nullopt;
  return StreamPosition{changes::parse_lsn(*found[0][0]), std::stoll(*found[0][1])};
}

void write_position(Connection& target, const MirrorPlan& plan, changes::Lsn start) {
  Connection::Parameters values = mirror_and_shard(plan);
  values.push_back(changes::format_lsn(start));
  target.query("INSERT INTO shoal.mirror_position VALUES ($1, $2, $3, 0)", values);
}

void erase_position(Connection& target, const MirrorPlan& plan) {
  target.query("DELETE FROM shoal.mirror_position WHERE mirror = $1 AND from_shard = $2",
               mirror_and_shard(plan));
}

Applier::Applier(const Crew& crew, const MirrorPlan& plan, std::function<void()> on_delay)
    : crew_(crew),
      plan_(plan),
      on_delay_(std::move(on_delay)),
      source_(connect_for_spare_rows(crew, plan.from)) {
  for (const MirrorPlan::Target& target : plan.targets) {
    RowConnection connection(crew, target.shard);
    const auto position = read_position(connection, plan);
    if (!position) throw Error("55006", "cannot follow changes to rows that have not been copied");
    receivers_.push_back({&target, std::move(connection), *position});
  }
}

void Applier::apply(const ChangeBatch& batch) {
  is_source_caught_up_ = false;
  std::map<std::size_t, Locators> locators;
  for (const auto& [table, items] : batch.by_table) {
    locators[table] = locate(plan_.tables[table], items);
  }
  for (Receiver& receiver : receivers_) {
    if (receiver.position < batch.end) send(batch, locators, receiver);
  }
}

void Applier::abandon() {
  for (Receiver& receiver : receivers_) erase_position(receiver.connection, plan_);
}

// The shard works these out, so that a mirror knows nothing of strategies and encodings.
Applier::Locators Applier::locate(const MirroredTable& table,
                                  const std::vector<ChangeBatch::Item>& items) {
  const MirroredTable::Statement locating = table.locating();
  Locators locators;
  std::vector<const Tuple*> samples;
  for (const ChangeBatch::Item& item : items) {
    for (const Tuple* row : {&item.before, &item.after}) {
      if (!row->empty() && locators.try_emplace(spell_cells(*row, locating.columns)).second) {
        samples.push_back(row);
      }
    }
  }
  if (samples.empty()) return locators;
  const Rows found =
      source_.query("SELECT unnest((" + locating.sql + "))", {lists_of(samples, locating.columns)});
  for (std::size_t i = 0; i < samples.size(); ++i) {
    locators[spell_cells(*samples[i], locating.columns)] = *found.at(i)[0];
  }
  return locators;
}

void Applier::send(const ChangeBatch& batch, const std::map<std::size_t, Locators>& locators,
                   Receiver& receiver) {
  std::map<std::size_t, Locators> wanted;
  for (const auto& [table, items] : batch.by_table) {
    const auto leg = receiver.target->keys.find(plan_.tables[table].keyspace);
    if (leg == receiver.target->keys.end()) continue;
    if (std::ranges::any_of(items, is_truncation)) wanted[table];
    for (const auto& located : locators.at(table)) {
      if (leg->second.contains(boost::algorithm::unhex(located.second))) {
        wanted[table].insert(located);
      }
    }
  }
  if (wanted.empty()) return;

  const auto write = [&](bool takes_care) {
    for (const auto& [number, keys] : wanted) {
      const MirroredTable& table = plan_.tables[number];
      SpareWriter(
          table, receiver.connection, [&]() -> Connection& { return caught_up_source(batch); },
          takes_care)
          .apply(collapse(table, batch.by_table.at(number), keys, receiver));
    }
  };
  write_spare_rows(
      crew_, receiver.connection,
      fmt::format("SELECT shoal.advance_mirror({}, {}, '{}', {}, '{}', {})", plan_.id, plan_.from,
                  changes::format_lsn(receiver.position.commit), receiver.position.change,
                  changes::format_lsn(batch.end.commit), batch.end.change),
      write, on_delay_);
  receiver.position = batch.end;
}

// A row that changes its key passes through a shard that may not own the new one. So being in a
// leg is not enough: the target must hold the key as a spare.
NetChanges Applier::collapse(const MirroredTable& table,
                             const std::vector<ChangeBatch::Item>& items, Locators wanted,
                             Receiver& receiver) const {
  std::vector<std::string_view> locators;
  for (const auto& [key, locator] : wanted) locators.push_back(locator);
  boost::unordered_flat_set<std::string> owned;
  for (const Row& row :
       receiver.connection.query("SELECT shoal.not_spare($1, string_to_array($2, ','))",
                                 {table.keyspace, fmt::to_string(fmt::join(locators, ","))})) {
    owned.insert(*row[0]);
  }
  erase_if(wanted, [&](const auto& located) { return owned.contains(located.second); });

  const ColumnNumbers key = table.key_columns();
  const auto is_wanted = [&](const Tuple& row) {
    return !row.empty() && wanted.contains(spell_cells(row, key));
  };
  NetChanges net(table.identity_columns());
  for (const ChangeBatch::Item& item : items) {
    if (item.position <= receiver.position) continue;
    const bool had_row = is_wanted(item.before), has_row = is_wanted(item.after);
    if (had_row && has_row) {
      net.update(item.before, item.after);
    } else if (had_row) {
      net.remove(item.before);
    } else if (has_row) {
      net.insert(item.after);
    } else if (is_truncation(item)) {
      net = NetChanges(table.identity_columns());
      Connection::Parameters values = mirror_and_shard(plan_);
      values.push_back(table.name);
      receiver.connection.query("SELECT shoal.empty_leg($1, $2, $3)", values);
    }
  }
  return net;
}

// A commit is in the log a moment before queries see it, or longer if it waits for a standby.
Connection& Applier::caught_up_source(const ChangeBatch& batch) {
  while (!is_source_caught_up_) {
    is_source_caught_up_ = source_.holds(
        "SELECT NOT EXISTS (SELECT FROM pg_locks "
        "WHERE transactionid = ANY ($1) AND mode = 'ExclusiveLock' AND granted)",
        {fmt::format("{{{}}}", fmt::join(batch.xids, ","))});
    if (is_source_caught_up_) break;
    crew_.pause(metastore::Duration(2));
    on_delay_();
  }
  return source_;
}

}  // namespace shoal::mirror
