#include "executor/sampling.h"

#include <algorithm>

#include "planner/named_keys.h"
#include "sql/lexer.h"
#include "sql/without_values.h"

namespace shoal::executor {
namespace {

constexpr std::size_t kLongestShownStatement = 1000;
constexpr std::size_t kLongestReadStatement = 1 << 20;

std::string_view text_to_read(const Portal& portal) {
  return std::string_view(portal.statement->sql).substr(0, kLongestReadStatement);
}

const planner::Reach* reach_of(const planner::Plan& plan) {
  return std::visit(
      [](const auto& action) -> const planner::Reach* {
        if constexpr (std::is_base_of_v<planner::Reach, std::decay_t<decltype(action)>>) {
          return &action;
        } else {
          return nullptr;
        }
      },
      plan.action);
}

// Looking at the figures must not change them.
bool is_about_shoal(const Portal& portal) {
  sql::Lexer lexer(text_to_read(portal));
  for (auto token = lexer.next(); token.kind != sql::TokenKind::end; token = lexer.next()) {
    if (token.is("shoal") && lexer.next().is('.')) return true;
  }
  return false;
}

// Leaves the sample without shards if the statement is none that counts.
void follow_route(const Portal& portal, catalog::Sample& sample) {
  const planner::Plan& plan = portal.plan();
  const Values values = portal.bind.values;
  if (const auto* reach = reach_of(plan)) {
    if (!plan.uses_own_rows && !plan.reads_reference) return;
    if (sample.shards.empty()) sample.shards = reach->route->shards(values);
    if (sample.shards.empty()) sample.shards = {kHomeShard};
    if (!name_keys(*reach->route, values, sample) && !plan.is_write && is_about_shoal(portal))
      sample.shards.clear();
  } else if (const auto* insert = std::get_if<planner::Insert>(&plan.action)) {
    if (const auto shard = insert->route->whole(values)) {
      sample.shards = {*shard};
      name_keys(*insert->route, values, {}, {}, sample);
    }
  } else if (const auto* copy = std::get_if<planner::CopyIn>(&plan.action)) {
    sample.shards = copy->keyspace != nullptr ? copy->keyspace->shards : ShardSet{kHomeShard};
  }
}

// Text that the router cannot convert is shown as far as it is ASCII.
std::string shown_statement(const Portal& portal, const backend::Profile& profile) {
  std::string_view text = text_to_read(portal);
  const types::Encodings encodings{std::string(profile.get("client_encoding")),
                                   portal.catalog().encoding};
  std::string buffer;
  auto stored = types::to_server_encoding(text, encodings, buffer);
  if (!stored) {
    const auto* end = std::ranges::find_if(text, [](unsigned char c) { return c > 0x7F; });
    stored = buffer.assign(text.begin(), end).append(" ...");
  }
  return sql::without_values(*stored, profile.get("standard_conforming_strings") != "off",
                             kLongestShownStatement);
}

}  // namespace

void finish_sample(Context& context, const Portal& portal) {
  catalog::Sample& sample = *context.borrower.sample;
  if (sample.keyspace.empty()) follow_route(portal, sample);
  if (context.running.depth != 1) return;
  if (!sample.shards.empty()) {
    sample.writes = portal.plan().is_write;
    if (sample.shards.size() > 1) {
      const backend::Profile& profile = *context.transaction.profile();
      sample.role = profile.current_user;
      sample.statement = shown_statement(portal, profile);
    }
    context.account.cluster().sampler.keep(std::move(sample));
  }
  context.borrower.sample.reset();
}

ShardSet visiting(Context& context, ShardSet shards) {
  if (auto& sample = context.borrower.sample) {
    for (const ShardId shard : shards) add_shard(sample->shards, shard);
  }
  return shards;
}

void sample_rows(Context& context, const Portal& portal, const ShardSet& shards,
                 const Rows& evaluated, const planner::InsertRoute::Drawn& drawn) {
  auto& sample = context.borrower.sample;
  if (!sample) return;
  sample->shards = shards;
  name_keys(*std::get<planner::Insert>(portal.plan().action).route, portal.bind.values, evaluated,
            drawn, *sample);
}

}  // namespace shoal::executor
