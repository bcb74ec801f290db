#include "executor/steps.h"

#include <algorithm>

#include "base/bytes.h"
#include "executor/upsert.h"
#include "planner/id_text.h"
#include "planner/route.h"

namespace shoal::executor {
namespace {

// In place of the owner of a row that goes to every shard.
constexpr ShardId kEveryShard = UINT16_MAX;

std::map<ShardId, Fetched> split(const Fetched& rows, const ShippedColumns& columns,
                                 const std::vector<ShardId>& owners,
                                 const placement::Keyspace& keyspace) {
  std::map<ShardId, Fetched> parts;
  const auto open = [&](ShardId shard) {
    parts.try_emplace(shard, columns.begin(), columns.end());
  };
  for (const ShardId owner : owners) open(owner);
  if (parts.erase(kEveryShard) > 0) std::ranges::for_each(keyspace.shards, open);
  // One shard runs it even without rows, for its errors and its statement triggers.
  if (parts.empty()) open(keyspace.shards.front());
  for (std::size_t column = 0; column < columns.size(); ++column) {
    std::size_t row = 0;
    rows[column].for_each([&](std::string_view value) {
      const ShardId owner = owners[row++];
      if (owner != kEveryShard) return parts.at(owner)[column].add(value);
      for (auto& [shard, part] : parts) part[column].add(value);
    });
  }
  return parts;
}

void add_bytes(Array& array, std::string_view bytes) {
  std::string value;
  append_big(value, static_cast<std::int32_t>(bytes.size()));
  array.add(value.append(bytes));
}

Task<> number_rows(Context& context, const Portal& portal, const gather::Numbering& numbering,
                   const ShippedColumns& columns, Fetched& rows) {
  if (rows.back().size() == 0) co_return;
  const backend::Ids ids = co_await draw_ids(context, portal, numbering.source, rows.back().size());
  const auto fill = [&](std::size_t column, const auto& bytes_of) {
    rows[column] = Array(columns[column]);
    for (const catalog::Id& id : ids.list) add_bytes(rows[column], bytes_of(id));
  };
  const auto binary = [](auto number) {
    std::string bytes;
    append_big(bytes, number);
    return bytes;
  };
  fill(numbering.column, [&](catalog::Id id) { return binary(id.value); });
  if (numbering.fresh_column)
    fill(*numbering.fresh_column,
         [](catalog::Id id) { return id.fresh ? std::to_string(id.value) : ""; });
  if (numbering.keyspace != nullptr)
    fill(rows.size() - 1,
         [&](catalog::Id id) { return planner::locate_id(id.value, *numbering.keyspace); });
}

}  // namespace

Task<> Steps::run_until(std::size_t end) {
  const std::vector<gather::Input>& inputs = survey_.plan.inputs;
  if (portal_.plan().effects.writes) context_.transaction.open_implicit();
  for (std::size_t input = 0; input < end; ++input) {
    if (inputs[input].claim) rows[input] = co_await claim(context_, portal_, survey_, *this, input);
  }
  co_await fetch_and_lock(context_, portal_, survey_, *this);
  for (std::size_t input = 0; input < end; ++input) {
    if (inputs[input].source == gather::Input::Source::step) rows[input] = co_await run(input);
  }
}

Task<Fetched> Steps::run(std::size_t input) {
  const ShippedColumns& columns = survey_.inputs[input];
  Fetched all(columns.begin(), columns.end());
  std::vector<Reading> readings{whole_reading(survey_, input, survey_.step_sql[input])};
  const gather::Step& step = *survey_.plan.inputs[input].step;
  if (!step.writes && step.sql.inputs().size() > 1) {
    plan_without_statistics(context_, *co_await context_.participants().join(kHomeShard), survey_);
  }
  std::vector<ShardId> owners;
  if (!step.conflict_sql.empty())
    owners = co_await find_conflicts(context_, portal_, survey_, *this, input);
  Shares shares = shares_of(input, std::move(owners));
  // Its shards all have the same parameters, and need one cut.
  readings[0].writes = step.finds_rows && !step.split && shares.list.size() > 1;
  if (readings[0].writes) shares.list.erase(shares.list.begin() + 1, shares.list.end());
  for (const Share& share : shares.list) {
    if (!readings[0].writes) readings[0].shard = share.shard;
    auto fetched = co_await fetch(context_, portal_, survey_, readings, share.parameters);
    for (std::size_t i = 0; i < all.size(); ++i) all[i].append(std::move(fetched[0][i]));
  }
  for (const gather::Numbering& numbering : step.numberings)
    co_await number_rows(context_, portal_, numbering, columns, all);
  // A later step may refer to those rows on any shard.
  if (step.writes && portal_.plan().effects.writes_reference) {
    co_await context_.transaction.catalog_change().copy_reference_changes(
        portal_.statement->catalog);
  }
  co_return all;
}

std::vector<ShardId> Steps::owners_of(std::size_t input) const {
  const gather::Step& step = *survey_.plan.inputs[input].step;
  const Array& locators = rows[*step.split].back();
  std::vector<ShardId> owners;
  owners.reserve(locators.size());
  locators.for_each([&](std::string_view value) {
    owners.push_back(value.size() == 4 ? kEveryShard : step.keyspace->shard_at(value.substr(4)));
  });
  return owners;
}

Steps::Shares Steps::shares_of(std::size_t input, std::vector<ShardId> owners) {
  const gather::Input& own = survey_.plan.inputs[input];
  const gather::Step& step = *own.step;
  Shares shares;
  if (!step.split) {
    const ShardSet shards = own.route->shards(portal_.bind.values);
    const Parameters parameters = parameters_of(input);
    for (const ShardId shard : shards) shares.list.push_back({shard, parameters});
    return shares;
  }
  shares.owners = owners.empty() ? owners_of(input) : std::move(owners);
  const Fetched whole = std::move(rows[*step.split]);
  const Parameters common = parameters_of(input);
  for (auto& [shard, part] :
       split(whole, survey_.inputs[*step.split], shares.owners, *step.keyspace)) {
    Parameters& parameters = shares.list.emplace_back(Share{shard, common}).parameters;
    for (std::size_t i = 0; i < part.size(); ++i)
      parameters.add(survey_.inputs[*step.split][i], std::move(part[i]));
  }
  return shares;
}

// Without the input that is split, which comes last.
Parameters Steps::parameters_of(std::size_t input) {
  const gather::Step& step = *survey_.plan.inputs[input].step;
  Parameters parameters(portal_.bind.values, portal_.statement->description->parameters);
  for (const std::size_t read : step.sql.inputs()) {
    if (read == step.split) continue;
    Fetched columns = is_read_after(read, input) ? rows[read] : std::move(rows[read]);
    for (std::size_t i = 0; i < columns.size(); ++i)
      parameters.add(survey_.inputs[read][i], std::move(columns[i]));
  }
  return parameters;
}

bool Steps::is_read_after(std::size_t input, std::size_t reader) const {
  const auto reads = [input](const gather::Input& later) {
    return later.step && later.step->sql.inputs().contains(input);
  };
  // Locking may have to start over.
  return survey_.plan.inputs[reader].locked_join || survey_.plan.finish.inputs().contains(input) ||
         std::ranges::any_of(std::span(survey_.plan.inputs).subspan(reader + 1), reads);
}

Task<std::vector<Fetched>> fetch_inputs(Context& context, const Portal& portal,
                                        const Survey& survey) {
  Steps steps(context, portal, survey);
  co_await steps.run_until(survey.inputs.size());
  const std::set<std::size_t> read = survey.plan.finish.inputs();
  for (std::size_t input = 0; input < steps.rows.size(); ++input) {
    if (!read.contains(input)) steps.rows[input].clear();
  }
  co_return std::move(steps.rows);
}

}  // namespace shoal::executor
