#include "mirror/spare_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/error.h"

namespace shoal::mirror {
namespace {

// Long before a server would look for a deadlock, and fail a client.
constexpr const char* kGivingWay = "lock_timeout = '100ms'";

// A current row that keeps meeting one of the target's own has no place there, and that is an
// error.
constexpr int kMostEvictions = 3;

bool is_collision(const Error& error) {
  return error.sqlstate() == "23505" || error.sqlstate() == "23P01";
}

bool lacks_values(const Tuple& row) {
  return std::ranges::find(row, Cell::kUnchanged, &Cell::kind) != row.end();
}

std::vector<const Tuple*> addresses_of(const std::vector<Tuple>& rows) {
  std::vector<const Tuple*> addresses;
  addresses.reserve(rows.size());
  for (const Tuple& row : rows) addresses.push_back(&row);
  return addresses;
}

}  // namespace

RowConnection connect_for_spare_rows(const Crew& crew, ShardId shard) {
  RowConnection connection(crew, shard);
  connection.run(fmt::format("SET {}", kGivingWay));
  return connection;
}

void write_spare_rows(const Crew& crew, Connection& target, const std::string& opening,
                      const std::function<void(bool)>& write,
                      const std::function<void()>& on_delay) {
  for (bool takes_care = false;;) {
    try {
      target.run(fmt::format("BEGIN; SET LOCAL {}; {}", kGivingWay, opening));
      write(takes_care);
      target.run("COMMIT");
      return;
    } catch (const Error& error) {
      const bool has_waited = error.sqlstate() == "55P03" || error.sqlstate() == "40P01";
      if (!has_waited && (takes_care || !is_collision(error))) throw;
      target.run("ROLLBACK");
      takes_care = takes_care || !has_waited;
      if (has_waited) crew.pause(metastore::Duration(5));
      on_delay();
    }
  }
}

// Rows go before others come, so that values which have changed hands do not collide.
void SpareWriter::apply(const NetChanges& changes) {
  Outcomes updates, others;
  for (const auto& [identity, outcome] : changes.outcomes()) {
    (outcome.is_update && !takes_care_ ? updates : others).push_back(&outcome);
  }
  remove(others);
  const Outcomes missed = update(updates);
  remove(missed);
  others.insert(others.end(), missed.begin(), missed.end());

  std::vector<const Tuple*> whole_rows;
  for (const auto* outcome : others) {
    if (outcome->added > 0 && lacks_values(outcome->row)) {
      insert_from_owner(outcome->row);
    } else {
      whole_rows.insert(whole_rows.end(), outcome->added, &outcome->row);
    }
  }
  insert(whole_rows);
}

void SpareWriter::insert_lines(const std::string& lines) {
  if (!takes_care_ && !table_.runs_code) return copy_in(lines);
  std::string scratch = lines;
  const std::vector<Tuple> rows = read_lines(scratch);
  insert(addresses_of(rows));
}

std::vector<SpareWriter::Outcomes> SpareWriter::by_shape(const Outcomes& outcomes) const {
  std::map<std::string, std::size_t> places;
  std::vector<Outcomes> groups;
  for (const auto* outcome : outcomes) {
    const auto [place, is_new] = places.try_emplace(table_.shape_of(outcome->row), groups.size());
    if (is_new) groups.emplace_back();
    groups[place->second].push_back(outcome);
  }
  return groups;
}

// Returns those that it could not make in place.
SpareWriter::Outcomes SpareWriter::update(const Outcomes& updates) {
  Outcomes missed;
  for (Outcomes& group : by_shape(updates)) {
    if (const auto statement = table_.updating(group[0]->row)) {
      std::vector<const Tuple*> rows;
      for (const auto* outcome : group) rows.push_back(&outcome->row);
      for (const Row& found : run_on_rows(target_, table_, *statement, rows)) {
        group.at(std::stoul(*found[0]) - 1) = nullptr;
      }
      std::erase(group, nullptr);
    }
    missed.insert(missed.end(), group.begin(), group.end());
  }
  return missed;
}

void SpareWriter::remove(const Outcomes& outcomes) {
  for (Outcomes& group : by_shape(outcomes)) {
    std::erase_if(group, [](const auto* outcome) { return outcome->removed == 0; });
    if (group.empty()) continue;
    std::vector<std::string> counts;
    std::vector<Tuple> rows;
    counts.reserve(group.size());
    for (const auto* outcome : group) {
      rows.emplace_back(outcome->row)
          .push_back({Cell::kText, counts.emplace_back(std::to_string(outcome->removed))});
    }
    run_on_rows(target_, table_, table_.deleting(group[0]->row), addresses_of(rows));
  }
}

// The owner's row may be newer than the change, or gone. Then a later change is on its way.
void SpareWriter::insert_from_owner(const Tuple& row) {
  const Rows values = run_on_rows(owner_(), table_, table_.reading(row), std::array{&row});
  Tuple current;
  for (const Row& value : values) {
    current.push_back(value[0] ? Cell{Cell::kText, *value[0]} : Cell{});
  }
  if (!current.empty()) insert(std::array<const Tuple*, 1>{&current});
}

// Of two rows that collide, one is out of date, and a change to it is on its way. So a row takes
// the place of spare rows if its owner still has it, and is otherwise left out.
void SpareWriter::insert(Tuples rows) {
  if (rows.empty()) return;
  if (!takes_care_) return store(rows);
  const auto stored = [&] {
    store(rows);
    return true;
  };
  if (try_to(stored)) return;
  if (rows.size() > 1) {
    insert(rows.first(rows.size() / 2));
    insert(rows.subspan(rows.size() / 2));
    return;
  }
  const auto is_current = [&] {
    return !run_on_rows(owner_(), table_, table_.seeking(*rows[0]), rows).empty();
  };
  for (int attempt = 1; is_current(); ++attempt) {
    // The owner is asked last, when the evicted rows can no longer be brought up to date.
    const auto replaced = [&] {
      run_on_rows(target_, table_, table_.naming(), rows, "make_way");
      return stored() && is_current();
    };
    if (try_to(replaced, /*may_collide=*/attempt < kMostEvictions)) return;
  }
}

void SpareWriter::store(Tuples rows) {
  if (table_.runs_code) {
    run_on_rows(target_, table_, table_.inserting(), rows);
  } else {
    copy_in(lines_of(rows));
  }
}

void SpareWriter::copy_in(const std::string& lines) {
  target_.run(
      fmt::format("COPY {} ({}) FROM STDIN", table_.name, table_.listed(table_.all_columns())));
  target_.write_copy(lines);
  target_.end_copy();
}

// Undoes the step if it says false, or meets a collision.
bool SpareWriter::try_to(const std::function<bool()>& step, bool may_collide) {
  target_.run("SAVEPOINT attempt");
  bool is_done = false;
  try {
    is_done = step();
  } catch (const Error& error) {
    if (!may_collide || !is_collision(error)) throw;
  }
  target_.run(is_done ? "RELEASE attempt" : "ROLLBACK TO attempt; RELEASE attempt");
  return is_done;
}

}  // namespace shoal::mirror
