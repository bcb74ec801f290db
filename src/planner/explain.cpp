#include <algorithm>

#include "base/text.h"
#include "planner/refusal.h"
#include "planner/statements.h"

namespace shoal::planner {
namespace {

class OneShardRoute final : public Route {
 public:
  explicit OneShardRoute(std::shared_ptr<const Route> route) : route_(std::move(route)) {}

  ShardSet shards(Values parameters) const override {
    ShardSet found = route_->shards(parameters);
    if (found.size() > 1) throw needs_one_shard("this form of EXPLAIN");
    return found;
  }

 private:
  std::shared_ptr<const Route> route_;
};

const sql::Option* find_option(const sql::Statement& statement, std::string_view name) {
  const auto& options = statement.explain_options;
  const auto last = std::ranges::find(options.rbegin(), options.rend(), name, &sql::Option::name);
  return last == options.rend() ? nullptr : &*last;
}

bool is_on(const sql::Statement& statement, std::string_view name, bool by_default = false) {
  const sql::Option* option = find_option(statement, name);
  return option != nullptr ? option->enabled() : by_default;
}

std::string option_sql(const sql::Option& option) {
  if (!option.value) return quote_name(option.name);
  const bool is_number = *option.value == "0" || *option.value == "1";
  return quote_name(option.name) + " " + (is_number ? *option.value : quote_literal(*option.value));
}

// EXPLAIN with the client's options, but for some.
std::string command_without(const sql::Statement& statement,
                            const std::vector<std::string_view>& left_out) {
  std::string list;
  for (const sql::Option& option : statement.explain_options) {
    if (std::ranges::count(left_out, option.name) != 0) continue;
    list += (list.empty() ? "" : ", ") + option_sql(option);
  }
  return list.empty() ? "EXPLAIN " : "EXPLAIN (" + list + ") ";
}

std::size_t body_offset(const sql::Statement& statement, const Request& request) {
  sql::Lexer lexer = request.lexer();
  while (lexer.next().is(';')) {
  }
  sql::Token token = lexer.next();
  if (token.is('(') && !statement.explain_options.empty()) {
    sql::read_list(lexer);
    token = lexer.next();
  }
  while (token.is("analyze") || token.is("analyse") || token.is("verbose")) token = lexer.next();
  if (!std::holds_alternative<sql::Declare>(statement.body)) return token.begin;
  while (token.kind != sql::TokenKind::end && !token.is("for")) token = lexer.next();
  return lexer.next().begin;
}

Plan plan_with_route(const sql::Statement& statement, bool runs, const Request& request) {
  Explain explain{.body_offset = body_offset(statement, request), .runs = runs};
  if (const sql::Option* format = find_option(statement, "format")) {
    const std::string name = format->value.value_or("");
    if (name == "json") explain.format = Explain::Format::json;
    if (name == "xml" || name == "yaml") explain.format = Explain::Format::other;
  }
  explain.timing = runs && is_on(statement, "timing", true);
  explain.summary = runs && is_on(statement, "summary", true);
  explain.command = command_without(statement, {});
  explain.command_with_rows = command_without(statement, {"verbose"});
  std::vector<std::string_view> left_out;
  if (runs) left_out = {"analyze", "timing", "wal", "serialize"};
  explain.planning_command = command_without(statement, left_out);
  left_out.emplace_back("verbose");
  explain.planning_with_rows = command_without(statement, left_out);
  Plan plan{std::move(explain), {.unshareable = true}};
  plan.returns_rows = true;
  return plan;
}

Plan plan_unchanged(const sql::Query& query, bool runs, const Request& request) {
  Analysis analysis = analyze(query, request.text, request.names);
  Plan plan = plan_of(analysis.footprint, request);
  if (runs && analysis.footprint.administers) {
    throw unsupported("cannot manage the cluster under EXPLAIN ANALYZE", "Leave out EXPLAIN.");
  }
  analysis.footprint.prefers_home = true;
  plan.action = Routed{{std::make_shared<OneShardRoute>(reach_of(analysis, request).route)}};
  if (!runs) plan.effects = {.uses_sharded = plan.effects.uses_sharded};
  plan.effects.unshareable = plan.returns_rows = true;
  return plan;
}

}  // namespace

Plan plan_explain(const sql::Statement& statement, const Request& request) {
  const bool runs = statement.explain == sql::Statement::Explain::analyze;
  const auto* command = std::get_if<sql::Command>(&statement.body);
  if (command != nullptr && command->kind == sql::Command::Kind::execute) {
    return plan_with_route(statement, runs, request);
  }
  const auto* create = std::get_if<sql::CreateAs>(&statement.body);
  if (create != nullptr && create->query && !runs) {
    return plan_unchanged(*create->query, runs, request);
  }
  const auto* declare = std::get_if<sql::Declare>(&statement.body);
  const auto* query =
      declare != nullptr ? &declare->query : std::get_if<sql::Query>(&statement.body);
  if (query == nullptr) {
    throw unsupported("cannot explain this kind of statement", "Explain its query instead.");
  }
  // A generic plan has no parameter values to be routed by.
  if (is_on(statement, "generic_plan") || !plan_query(*query, request).effects.uses_sharded) {
    return plan_unchanged(*query, runs, request);
  }
  return plan_with_route(statement, runs, request);
}

}  // namespace shoal::planner
