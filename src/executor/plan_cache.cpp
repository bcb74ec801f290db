#include "executor/plan_cache.h"

#include <algorithm>

#include "base/bytes.h"
#include "executor/large_text.h"
#include "planner/passwords.h"
#include "planner/spares.h"

namespace shoal::executor {
namespace {

constexpr std::size_t kLargestCachedText = 16 * 1024;
constexpr std::size_t kScopeWeight = 32 << 20;
constexpr std::size_t kThreadWeight = 64 << 20;
constexpr std::size_t kMostScopes = 1024;
constexpr std::size_t kMostDistrusting = 8;

class RefusingRoute final : public planner::Route {
 public:
  explicit RefusingRoute(const Error& refusal) : refusal_(refusal.fields()) {}
  ShardSet shards(Values) const override { throw Error(refusal_); }

 private:
  Error::Fields refusal_;
};

// A refusal waits for the Execute: drivers prepare statements only to learn their columns.
planner::Plan plan_or_refusal(std::string_view sql, const planner::Context& context) {
  try {
    return planner::plan_statement(sql, context);
  } catch (const Error& error) {
    if (error.sqlstate() != "0A000") throw;
    return {planner::Routed{{std::make_shared<RefusingRoute>(error)}}};
  }
}

// DDL runs once, and may hold a password.
bool is_worth_keeping(const planner::Plan& plan) {
  return !std::holds_alternative<planner::Broadcast>(plan.action) &&
         !std::holds_alternative<planner::Administer>(plan.action) && !plan.reads_clock_when_parsed;
}

}  // namespace

Scope::Scope(backend::Cluster& cluster, planner::Context context)
    : cluster_(cluster), context_(std::move(context)), id_(cluster.unique_number()) {}

PlannedPtr Scope::make(std::string sql, std::vector<Oid> types, planner::Plan plan) {
  return std::make_shared<Planned>(Planned{std::move(sql), std::move(types), std::move(plan),
                                           context_.catalog, id_, cluster_.unique_number()});
}

void Scope::make_room(std::size_t text_size) {
  const std::size_t weight = 2048 + 8 * text_size;
  if (weight_ + weight > kScopeWeight) {
    by_text_.clear();
    shapes_.clear();
    by_shape_.clear();
    without_spares_.clear();
    weight_ = 0;
  }
  weight_ += weight;
}

std::string_view Scope::text_key(std::string_view sql, std::span<const Oid> types) {
  if (types.empty()) return sql;
  key_.assign(sql).push_back('\0');
  for (const Oid type : types) append_big(key_, type);
  return key_;
}

PlannedPtr Scope::find(std::string_view sql, std::span<const Oid> types) {
  if (sql.size() > kLargestCachedText) return nullptr;
  const auto found = by_text_.find(text_key(sql, types));
  return found == by_text_.end() ? nullptr : found->second;
}

Task<PlannedPtr> Scope::plan(std::string_view sql, std::span<const Oid> types) {
  planner::Plan plan;
  std::string text;
  const auto work = [&] {
    auto plain = planner::without_url_passwords(sql, context_);
    text = plain ? std::move(*plain) : std::string(sql);
    plan = plan_or_refusal(text, context_);
  };
  if (is_large(sql)) {
    co_await offload_parsing(cluster_.loop(), sql, work);
  } else {
    work();
  }
  auto planned = make(std::move(text), {types.begin(), types.end()}, std::move(plan));
  planned->cached =
      sql.size() <= kLargestCachedText && planned->sql == sql && is_worth_keeping(planned->plan);
  if (planned->cached) {
    make_room(sql.size() + types.size());
    by_text_.emplace(text_key(sql, types), planned);
  }
  co_return planned;
}

Task<std::vector<std::string_view>> Scope::split(std::string_view text) {
  std::vector<std::string_view> statements;
  const auto work = [&] { statements = planner::split_statements(text, context_); };
  if (is_large(text)) {
    co_await offload_parsing(cluster_.loop(), text, work);
  } else {
    work();
  }
  co_return statements;
}

std::string_view Scope::lifted_key(std::string_view text, const sql::Shape& shape,
                                   const std::vector<std::size_t>& lifted) {
  if (lifted.size() == shape.literals.size()) return shape.key;
  key_ = shape.key;
  for (std::size_t i = 0; i < shape.literals.size(); ++i) {
    const auto& literal = shape.literals[i];
    if (std::ranges::binary_search(lifted, i)) continue;
    key_.append(1, '\0').append(text.substr(literal.begin, literal.end - literal.begin));
  }
  return key_;
}

PlannedPtr Scope::lifted(std::string_view text, const sql::Shape& shape) {
  if (const auto known = shapes_.find(shape.key); known != shapes_.end()) {
    if (!known->second) return nullptr;
    const auto found = by_shape_.find(lifted_key(text, shape, *known->second));
    if (found != by_shape_.end()) return found->second;
  }
  auto result = planner::lift_literals(text, shape, context_);
  make_room(text.size());
  auto& liftable = shapes_[shape.key];
  if (!result) return nullptr;
  liftable = result->literals;
  std::ranges::sort(*liftable);
  auto planned = make(std::move(result->sql), std::move(result->types), std::move(result->plan));
  planned->literals = std::move(result->literals);
  planned->is_exact_lift = result->is_exact;
  planned->is_plain_write = result->is_plain_write;
  planned->cached = is_worth_keeping(planned->plan);
  if (planned->cached) by_shape_.emplace(lifted_key(text, shape, *liftable), planned);
  return planned;
}

std::shared_ptr<const Rewritten> Scope::without_spares(std::string_view sql, std::uint64_t id) {
  const bool keeps = !is_large(sql);
  if (keeps) {
    append_big(key_.assign(sql), id);
    if (const auto known = without_spares_.find(key_); known != without_spares_.end())
      return known->second;
  }
  std::shared_ptr<const Rewritten> result;
  if (auto piece = planner::hide_spares(sql, context_)) {
    result = std::make_shared<Rewritten>(
        Rewritten{std::move(*piece), keeps && id != 0 ? cluster_.unique_number() : 0});
  }
  if (keeps) {
    make_room(sql.size());
    without_spares_.emplace(key_, result);
  }
  return result;
}

planner::Context planning_context(catalog::Snapshot catalog, const backend::Profile& profile) {
  return {
      .catalog = std::move(catalog),
      .role = profile.current_user,
      .search_path = std::string(profile.get("search_path")),
      .client_encoding = std::string(profile.get("client_encoding")),
      .standard_conforming_strings = profile.get("standard_conforming_strings") == "on",
      .row_security = profile.get("row_security") != "off",
      .time_zone = std::string(profile.get("timezone")),
  };
}

std::shared_ptr<Scope> PlanCache::scope_for(const backend::Profile& profile) {
  if (catalog_ != cluster_.catalog() || scopes_.size() > kMostScopes) {
    catalog_ = cluster_.catalog();
    scopes_.clear();
  }
  auto& scope = scopes_[profile.environment];
  if (!scope) scope = std::make_shared<Scope>(cluster_, planning_context(catalog_, profile));
  return scope;
}

catalog::Snapshot PlanCache::distrusting(const catalog::Snapshot& catalog,
                                         const std::set<std::string>& tags) {
  if (std::exchange(trusting_, catalog) != catalog || distrusting_.size() > kMostDistrusting)
    distrusting_.clear();
  catalog::Snapshot& known = distrusting_[tags];
  if (known) return known;
  auto copy = std::make_shared<catalog::Catalog>(*catalog);
  for (auto& [schema_name, schema] : copy->schemas) {
    for (auto& [name, relation] : schema.relations) {
      for (catalog::ForeignKey& key : relation.foreign_keys)
        key.same_key &= !tags.contains(key.tag);
    }
  }
  catalog::derive_effects(*copy);
  return known = std::move(copy);
}

void PlanCache::trim() {
  std::size_t weight = 0;
  for (const auto& [environment, scope] : scopes_) weight += scope->weight();
  if (weight > kThreadWeight) scopes_.clear();
}

}  // namespace shoal::executor
