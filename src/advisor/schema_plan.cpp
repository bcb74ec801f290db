#include "advisor/schema_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "advisor/wording.h"
#include "sql/lexer.h"

namespace shoal::advisor {
namespace {

constexpr double kRowsToJudgeBy = 1000;
constexpr double kLargeShare = 0.05;
constexpr double kLargeBytes = 1U << 30U;
constexpr double kMostReplicatedShare = 0.15;
constexpr double kLeastFitness = 0.3;
constexpr double kNotableGain = 0.02;

using catalog::Distribution;

double fitness_of(const Table& table, std::size_t position, const Owners& owners) {
  constexpr double kHarmlessOverload = 1.25;
  const Column& column = table.columns[position];
  if (!table.obstacle.empty() || !column.is_hashable() || unenforceable_index(table, position))
    return 0;
  if (!column.spread || table.rows < kRowsToJudgeBy) return 1;
  if (column.spread->long_share > 0.1 || column.spread->top_share > 0.5) return 0;
  const double shards = std::ranges::max(owners) + 1;
  const double overload = busiest_share(*column.spread, owners) * shards;
  const double fitness = std::pow(std::min(1.0, kHarmlessOverload / overload), 2) *
                         std::min(1.0, column.spread->distinct / (4 * shards));
  return fitness < kLeastFitness ? 0 : fitness;
}

bool leads_primary_key(const Table& table, std::size_t column) {
  return std::ranges::any_of(
      table.indexes, [&](const Index& index) { return index.is_primary && index.first == column; });
}

// Errs towards true. It only saves trying columns that cannot route anything.
bool compares(const std::string& sql, const Column& column) {
  sql::Lexer lexer(sql);
  bool is_condition = false;
  for (auto token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    is_condition |= token.is("where") || token.is("join");
    if (is_condition && (token.is(column.name) || token.text == '"' + column.name + '"'))
      return true;
  }
  return false;
}

}  // namespace

SchemaPlanner::SchemaPlanner(const Database& database, const Owners& owners,
                             const std::vector<Statement>& statements)
    : database_(database),
      statements_(statements),
      domains_(find_domains(database)),
      needs_(database.tables.size()) {
  const std::size_t count = database.tables.size();
  double writes = 1, calls = 1;
  std::vector<double> written_calls(count);
  for (const Table& table : database.tables) {
    writes += table.writes();
    is_toy_ &= table.rows < kRowsToJudgeBy;
  }
  for (const Statement& statement : statements) {
    calls += statement.shape.calls;
    for (const std::size_t table : statement.written) written_calls[table] += statement.shape.calls;
    for (const std::size_t table : statement.tables)
      needs_[table].insert(statement.tables.begin(), statement.tables.end());
  }
  for (const ForeignKey& key : database.foreign_keys) needs_[key.child].insert(key.parent);

  std::map<std::size_t, std::size_t> homes;  // By domain, the table whose rows it names.
  for (std::size_t t = 0; t < count; ++t) {
    const Table& table = database.tables[t];
    const double share =
        is_toy_ ? 0 : (3 * table.bytes / std::max(database.bytes, 1.0) + table.writes() / writes);
    weights_.push_back(share / 4 + 0.5 / static_cast<double>(count));
    const double changes = table.updated + table.deleted;
    is_often_written_.push_back(
        written_calls[t] > std::max(10.0, calls / 100) ||
        changes > std::max({kRowsToJudgeBy, table.rows, database.counted_seconds / 10}));
    auto& fitness = fitness_.emplace_back();
    for (std::size_t c = 0; c < table.columns.size(); ++c) {
      fitness.push_back(fitness_of(table, c, owners));
      if (std::ranges::any_of(table.indexes, [&](const Index& index) {
            return index.is_primary && index.is_simple && index.first == c;
          })) {
        homes.try_emplace(domains_[t][c], t);
      }
      if (fitness[c] == 0) continue;
      std::size_t& key = members_[domains_[t][c]].try_emplace(t, c).first->second;
      if (std::pair(leads_primary_key(table, c), fitness[c]) >
          std::pair(leads_primary_key(table, key), fitness[key])) {
        key = c;
      }
    }
  }
  for (std::size_t t = 0; t < count; ++t) {
    for (const std::size_t domain : domains_[t]) {
      if (homes.contains(domain)) needs_[t].insert(homes[domain]);
    }
  }
}

bool SchemaPlanner::is_large(std::size_t position) const {
  const Table& table = database_.tables[position];
  const double share = std::min(kLargeShare, 1 / static_cast<double>(database_.tables.size()));
  return table.bytes >= kLargeBytes ||
         (table.rows >= kRowsToJudgeBy && table.bytes >= share * database_.bytes);
}

double SchemaPlanner::merit(const Members& members) const {
  const auto is_worth_it = [&](const auto& member) { return is_large(member.first); };
  if (is_toy_ ? members.size() < 2 : std::ranges::none_of(members, is_worth_it)) return 0;
  double sum = 0;
  for (const auto& [table, key] : members) {
    // Related tables whose primary keys begin with it are parts of one thing.
    const bool is_part = members.size() > 1 && leads_primary_key(database_.tables[table], key);
    sum += weights_[table] * fitness_[table][key] *
           (1 + (is_part ? 0.5 : affinity(database_, table, key)));
  }
  return sum;
}

Layout SchemaPlanner::propose() const {
  Layout layout(database_.tables.size());
  std::map<std::size_t, Members> open = members_;
  std::map<std::size_t, double> merits;
  for (const auto& [domain, members] : open) merits[domain] = merit(members);
  while (!merits.empty()) {
    const auto best = std::ranges::max_element(merits, {}, [](const auto& m) { return m.second; });
    if (best->second == 0) break;
    const Members chosen = open.at(best->first);
    for (const auto& [table, key] : chosen) {
      layout[table] = {Distribution::sharded, key};
      for (const std::size_t domain : domains_[table]) {
        if (open[domain].erase(table) > 0) merits[domain] = merit(open[domain]);
      }
    }
    if (is_toy_) break;
  }
  return settle(std::move(layout));
}

std::string SchemaPlanner::replication_obstacle(const Layout& layout, std::size_t position) const {
  const Table& table = database_.tables[position];
  if (!table.obstacle.empty()) return table.obstacle;
  if (table.is_partitioned) return "it is partitioned";
  if (table.bytes >= kLargeBytes ||
      (is_large(position) && table.bytes > kMostReplicatedShare * database_.bytes)) {
    return "it is too large";
  }
  if (is_often_written_[position]) return "it is written too often";
  for (const ForeignKey& key : database_.foreign_keys) {
    if (key.child == position && layout[key.parent].is_sharded())
      return fmt::format("it refers to {}", database_.tables[key.parent].label);
  }
  return "";
}

// A reference table can refer only to others. On failure, `layout` is of no use.
bool SchemaPlanner::add_reference(Layout& layout, std::size_t table) const {
  if (layout[table].is_reference()) return true;
  if (layout[table].is_sharded() || !replication_obstacle(layout, table).empty()) return false;
  layout[table] = {Distribution::reference};
  return std::ranges::all_of(database_.foreign_keys, [&](const ForeignKey& key) {
    return key.child != table || add_reference(layout, key.parent);
  });
}

// Replicates what the distributed tables need, as far as it can be.
Layout SchemaPlanner::settle(Layout layout) const {
  std::set<std::size_t> needed;
  for (std::size_t table = 0; table < layout.size(); ++table) {
    if (layout[table].is_sharded()) needed.insert(needs_[table].begin(), needs_[table].end());
    if (layout[table].is_reference()) layout[table] = {};
  }
  for (const std::size_t table : needed) {
    if (layout[table] != Place{}) continue;
    if (Layout tried = layout; add_reference(tried, table)) layout = std::move(tried);
  }
  return layout;
}

Layout SchemaPlanner::with_key(Layout layout, std::size_t table, std::size_t column) const {
  if (const auto found = members_.find(domains_[table][column]); found != members_.end()) {
    for (const auto& [member, key] : found->second) {
      if (layout[member].is_sharded()) layout[member].key = key;
    }
  }
  layout[table] = {Distribution::sharded, column};
  return settle(std::move(layout));
}

std::vector<std::string> SchemaPlanner::companions(const Layout& layout, std::size_t table) const {
  std::vector<std::string> labels;
  for (std::size_t other = 0; other < layout.size(); ++other) {
    if (other != table && layout[other].is_sharded() &&
        domains_[other][layout[other].key] == domains_[table][layout[table].key]) {
      labels.push_back(database_.tables[other].label);
    }
  }
  return labels;
}

std::vector<Layout> SchemaPlanner::neighbours(const Layout& layout, std::size_t table) const {
  std::vector<Layout> found;
  const auto& columns = database_.tables[table].columns;
  for (std::size_t column = 0; column < columns.size(); ++column) {
    const auto routes = [&](const Statement& statement) {
      return statement.tables.contains(table) && compares(statement.shape.sql, columns[column]);
    };
    const bool is_as_even = fitness_[table][column] >= 0.8 * fitness_[table][layout[table].key];
    if (column != layout[table].key && is_as_even && std::ranges::any_of(statements_, routes))
      found.push_back(with_key(layout, table, column));
  }
  // It would grow with the tables whose rows it lies with.
  if (is_large(table) && !companions(layout, table).empty()) return found;
  Layout copied = layout;
  copied[table] = {};
  copied = settle(std::move(copied));
  if (copied[table].is_reference()) found.push_back(std::move(copied));
  return found;
}

Layout SchemaPlanner::improve(Layout layout, const std::function<double(const Layout&)>& score,
                              std::size_t tries) const {
  double best = score(layout);
  std::set<Layout> tried{layout};
  for (bool has_improved = true; std::exchange(has_improved, false);) {
    for (std::size_t table = 0; table < layout.size(); ++table) {
      if (!layout[table].is_sharded()) continue;
      for (const Layout& other : neighbours(layout, table)) {
        if (tried.size() > tries) return layout;
        if (!tried.insert(other).second) continue;
        if (const double own = score(other); own > best + kNotableGain) {
          best = own;
          layout = other;
          has_improved = true;
        }
      }
    }
  }
  return layout;
}

std::string SchemaPlanner::explain(const Layout& layout, std::size_t position) const {
  const Table& table = database_.tables[position];
  if (layout[position].is_sharded()) {
    const auto others = companions(layout, position);
    return others.empty()
               ? fmt::format("It is {} of the data.", percent(table.bytes / database_.bytes))
               : fmt::format("Its rows lie with those of {}.", some_of(others, 1));
  }
  std::vector<std::string> users;
  for (std::size_t other = 0; other < layout.size(); ++other) {
    if (other != position && layout[other] != Place{} && needs_[other].contains(position))
      users.push_back(database_.tables[other].label);
  }
  if (layout[position].is_reference())
    return fmt::format("Small, and needed by {}.", some_of(users, 1));
  if (!table.obstacle.empty()) return fmt::format("It cannot leave: {}.", table.obstacle);
  if (is_large(position)) return "No column would spread it. --table says why.";
  if (users.empty()) return "Small, and no distributed table needs it.";
  const std::string obstacle = replication_obstacle(layout, position);
  return fmt::format("Small, but not for copying: {}.",
                     obstacle.empty() ? "it refers to a table that is not" : obstacle);
}

}  // namespace shoal::advisor
