#include <fmt/format.h>
#include <fmt/ranges.h>

#include "planner/fixture.h"

namespace shoal::planner::test {
namespace {

struct Describer {
  Values parameters;

  std::string reach(const Reach& own) const {
    const ShardSet shards = own.route->shards(parameters);
    return describe(shards) + (own.is_obstructed(shards) ? ", combined for " + own.obstacle : "");
  }

  std::string operator()(const Empty& /*action*/) const { return "empty"; }
  std::string operator()(const Routed& routed) const {
    return reach(routed) + (routed.adds_up ? " added" : "");
  }
  std::string operator()(const Insert& insert) const {
    if (const auto shard = insert.route->whole(parameters)) return fmt::format("whole {}", *shard);
    if (const Piece* piece = insert.route->with_id_parameters()) return "draw " + piece->sql;
    if (const auto query = insert.route->evaluation(parameters)) return "evaluate " + query->sql;
    const InsertRoute::Split split = insert.route->split(parameters, {}, {});
    std::string text = fmt::format("split {}", split.row_pieces);
    for (const auto& [shard, piece] : split.pieces)
      text += fmt::format(" <{}> {}", shard, piece.sql);
    return text;
  }
  std::string operator()(const CopyIn& copy) const {
    if (copy.keyspace == nullptr) return "copy in home";
    const copy::Layout& layout = copy.layout;
    return fmt::format("copy in format {} field {} {:?} {:?} {:?} null {:?} {}{}{}{}",
                       static_cast<int>(layout.format), layout.key[0].field, layout.delimiter,
                       layout.quote, layout.escape, layout.null, layout.encodings.client,
                       layout.header ? " header" : "",
                       layout.key[0].force_null ? " force_null" : "",
                       layout.key[0].force_not_null ? " force_not_null" : "");
  }
  std::string operator()(const CopyOut& copy) const {
    return "copy out " + reach(copy) +
           (copy.syntax.format == copy::Format::binary ? " binary" : "") +
           (copy.syntax.header ? " header" : "");
  }
  std::string operator()(const Broadcast& action) const {
    return fmt::format("broadcast{}{}{}", action.changes_catalog ? "" : " same_catalog",
                       action.transactional ? "" : " no_transaction",
                       action.shard_sql ? " " + *action.shard_sql : "");
  }
  std::string operator()(const CreateAs& create) const {
    return fmt::format("create {}: {} | {}", create.name, create.head, create.query);
  }
  std::string operator()(const Refresh& refresh) const { return "refresh by " + refresh.query; }
  std::string operator()(const Administer& action) const {
    return action.adds_shard ? "add shard" : "administer";
  }
  std::string operator()(const Set& set) const {
    return fmt::format("set {}{}", fmt::join(set.names, " "), set.to_default ? " to_default" : "");
  }
  std::string operator()(const TransactionControl& control) const {
    return fmt::format("verb {} {} ({}|{}|{}){}", static_cast<int>(control.verb), control.tag,
                       control.savepoint, control.modes, control.isolation,
                       control.chain ? " chain" : "");
  }
  std::string operator()(const Prepare& prepare) const {
    return fmt::format("prepare {} {} at {}", prepare.name, prepare.type_sql, prepare.body_offset);
  }
  std::string operator()(const Execute& call) const {
    return fmt::format("execute {}{} with {}", call.name, call.arguments_sql, call.argument_count);
  }
  std::string operator()(const Explain& explain) const {
    return fmt::format("explain from {}{}", explain.body_offset, explain.runs ? " runs" : "");
  }
  std::string operator()(const Deallocate& action) const {
    return "deallocate " + action.name.value_or("all");
  }
  std::string operator()(const DiscardAll& /*action*/) const { return "discard all"; }
  std::string operator()(const DeclareCursor& cursor) const {
    return "declare " + cursor.name + " " + reach(cursor);
  }
  std::string operator()(const UseCursor& cursor) const { return "cursor " + cursor.name; }
  std::string operator()(const Listen& /*action*/) const { return "listen"; }
  std::string operator()(const Release& /*action*/) const { return "release"; }
};

}  // namespace

std::string describe(const ShardSet& shards) {
  return shards.empty() ? "any" : fmt::format("on {}", fmt::join(shards, ","));
}

std::string describe(const Plan& plan, Values parameters) {
  std::string text = std::visit(Describer{parameters}, plan.action);
  const std::pair<bool, const char*> flags[] = {
      {plan.shareable, "shareable"},
      {plan.effects.writes && std::holds_alternative<Routed>(plan.action), "writes"},
      {plan.effects.writes_reference, "reference"},
      {plan.effects.holds_state, "state"},
      {plan.only_local_settings, "local"},
      {plan.effects.unnamed_settings, "unnamed_settings"},
      {plan.reads_clock_when_parsed, "clock"},
      {!plan.takes_snapshot, "no_snapshot"}};
  for (const auto& [set, name] : flags) text += set ? fmt::format(" +{}", name) : "";
  for (const std::string& name : plan.effects.settings) text += " sets:" + name;
  for (const std::size_t at : plan.setting_parameters) text += fmt::format(" sets:${}", at + 1);
  return text;
}

}  // namespace shoal::planner::test
