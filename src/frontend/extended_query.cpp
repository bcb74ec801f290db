#include "frontend/extended_query.h"

#include <fmt/core.h>

#include <algorithm>

#include "executor/executor.h"
#include "executor/relay.h"
#include "frontend/answer.h"

namespace shoal::frontend {
namespace {

using namespace wire::from_client;
namespace server = wire::from_server;
using executor::ClientStatement;
using executor::Portal;
using executor::significant_part;
using Block = transaction::Transaction::Block;

constexpr std::size_t kMostPortals = 10'000;
constexpr std::size_t kMostPortalBytes = 1 << 30;

void require_room_for_portal(const auto& portals) {
  if (portals.size() >= kMostPortals) {
    throw Error("54000", fmt::format("cannot keep more than {} portals open", kMostPortals))
        .hint("Close those that are no longer needed.");
  }
  std::size_t bytes = 0;
  for (const auto& [name, portal] : portals) {
    bytes += portal.message.size() + portal.held_rows.size();
    if (portal.statement && !portal.named_statement) bytes += portal.statement->sql.size();
  }
  if (bytes > kMostPortalBytes) {
    throw Error("54000", "cannot keep more than 1 GB of parameters and rows in open portals")
        .hint("Close those that are no longer needed.");
  }
}

void assign_types(wire::Bind& bind, std::span<const Oid> types) {
  for (std::size_t i = 0; i < std::min(types.size(), bind.values.size()); ++i)
    bind.values[i].type = types[i];
}

bool has_unreadable_value(const wire::Bind& bind) {
  return std::ranges::any_of(bind.values,
                             [](const Value& value) { return value.binary && value.type == 0; });
}

}  // namespace

Task<> ExtendedQuery::handle(wire::Message message) {
  client_.in_simple_query = false;
  switch (message.type()) {
    case kParse:
      return parse(message.body());
    case kBind:
      return bind(message.body());
    case kDescribe:
      return describe(message.body());
    case kExecute:
      return execute(message.body());
    default:
      return close(message.body());
  }
}

bool ExtendedQuery::must_answer_before(const wire::Message& message) const {
  if (!client_.owes_parse && gathered_ == nullptr) return false;
  wire::Reader reader(message.body());
  if (gathered_ == nullptr) {
    if (message.type() != kBind) return true;
    reader.string();
    return !reader.string().empty();
  }
  const bool describes =
      message.type() == kDescribe && !client_.owes_description && reader.byte() == 'P';
  return !(describes || message.type() == kExecute) || reader.string() != gathered_->bind.portal;
}

Task<> ExtendedQuery::answer() {
  if (client_.owes_parse) co_await describe_statement(context_.statements.find(""));
  client_.acknowledge_parse();
  if (gathered_ == nullptr) co_return;
  Portal& portal = *std::exchange(gathered_, nullptr);
  co_await context_.statements.describe(*portal.statement);
  const auto description = portal.statement->description;
  if (client_.owes_bind) {
    executor::check_count(portal.bind, description->parameters.size());
    co_await executor::open(context_, portal);
  }
  client_.describe(description->rows.empty()
                       ? ""
                       : wire::with_formats(description->rows, portal.bind.result_formats));
}

void ExtendedQuery::abandon() {
  if (client_.owes_parse) context_.statements.remove("");
  client_.owes_parse = client_.owes_bind = client_.owes_description = false;
  gathered_ = nullptr;
}

Task<> ExtendedQuery::describe_statement(ClientStatement& statement) {
  co_await context_.statements.describe(*statement.planned);
  statement.description = statement.planned->description;
}

Task<> ExtendedQuery::parse(std::string_view body) {
  wire::Parse message;
  message.read(body);
  auto& statements = context_.statements;
  if (message.name.empty()) statements.remove("");
  ClientStatement statement{co_await statements.plan(message.sql, message.types)};
  if (!message.name.empty()) co_await describe_statement(statement);
  statements.add(message.name, std::move(statement));
  client_.owes_parse = true;
  if (!message.name.empty()) client_.acknowledge_parse();
}

Task<> ExtendedQuery::bind(std::string_view body) {
  wire::Reader names(body);
  const auto portal_name = significant_part(names.string());
  ClientStatement& statement = context_.statements.find(names.string());
  executor::check_runnable(statement.planned->plan, context_.transaction);
  if (!client_.owes_parse && !context_.statements.is_valid(statement)) {
    co_await context_.statements.revalidate(statement);
  }
  Portal& portal = new_portal(portal_name);
  portal.message = body;
  try {
    portal.bind.read(portal.message);
  } catch (const Error&) {
    client_.acknowledge_parse();
    throw;
  }
  assign_types(portal.bind, statement.planned->types);
  // Without a description, the shard that runs the statement checks the parameters.
  const bool goes_as_it_is =
      std::holds_alternative<planner::Routed>(statement.planned->plan.action) ||
      std::holds_alternative<planner::Insert>(statement.planned->plan.action);
  if (!statement.description && (!goes_as_it_is || has_unreadable_value(portal.bind))) {
    co_await describe_statement(statement);
    client_.acknowledge_parse();
  }
  if (statement.description) {
    executor::check_count(portal.bind, statement.description->parameters.size());
    assign_types(portal.bind, statement.description->parameters);
  }
  portal.statement = statement.planned;
  portal.simple = false;
  portal.named_statement = !portal.bind.statement.empty() && !portal.plan().reads_clock_when_parsed;
  portal.transaction = context_.transaction.serial();
  portal.moment = context_.transaction.moment();
  client_.owes_bind = true;
  gathered_ = &portal;
}

Task<> ExtendedQuery::describe(std::string_view body) {
  wire::Reader reader(body);
  const char kind = reader.byte();
  const auto name = significant_part(reader.string());
  reader.expect_end();
  if (kind == 'P' && !name.empty() && context_.find_portal(name) == nullptr) {
    co_return co_await executor::describe_cursor(context_, name);
  }
  if (kind == 'P') {
    gathered_ = &find_portal(name);
    client_.owes_description = true;
    if (gathered_->state != Portal::State::fresh) co_await answer();
    co_return;
  }
  if (kind != 'S')
    throw Error("08P01", fmt::format("invalid DESCRIBE message subtype {}", int{kind}));
  ClientStatement& statement = context_.statements.find(name);
  const bool failed = context_.transaction.failed();
  if (!failed && !context_.statements.is_valid(statement))
    co_await context_.statements.revalidate(statement);
  if (!failed || !statement.description) co_await describe_statement(statement);
  if (failed && !statement.description->rows.empty()) throw executor::in_failed_transaction();
  {
    wire::Writer writer(client_.stream().output(), server::kParameterDescription);
    wire::write_types(writer, statement.description->parameters);
  }
  client_.owes_description = true;
  client_.describe(statement.description->rows);
}

Task<> ExtendedQuery::execute(std::string_view body) {
  wire::Reader reader(body);
  Portal& portal = find_portal(significant_part(reader.string()));
  const auto max_rows = reader.int32();
  reader.expect_end();
  gathered_ = nullptr;
  portal.max_rows = max_rows > INT32_MAX ? 0 : max_rows;

  // A statement that is a whole transaction needs no BEGIN, and may share a connection.
  auto& transaction = context_.transaction;
  portal.alone = false;
  if (transaction.block() == Block::none &&
      !std::holds_alternative<planner::CopyIn>(portal.plan().action)) {
    auto next = client_.peek();
    if (!next) next = co_await client_.wait_for_message();
    portal.alone = next->type() == kSync;
  }
  // A server commits at the Sync, so a statement is complete before its commit fails.
  std::optional<executor::Outcome> outcome;
  try {
    outcome = co_await executor::execute(context_, portal);
    if (portal.alone && transaction.block() == Block::implicit) co_await transaction.commit();
  } catch (Error& error) {
    const std::string tag(error.get(executor::kTagBeforeCommit));
    error.erase(executor::kTagBeforeCommit);
    if (!tag.empty()) outcome = executor::Outcome{tag};
    // What the commit of DDL checks, one server checks in the statement.
    if (outcome && !planner::is_any<planner::Broadcast>(portal.plan()))
      send_outcome(context_, *outcome);
    throw;
  }
  send_outcome(context_, *outcome);
}

Task<> ExtendedQuery::close(std::string_view body) {
  wire::Reader reader(body);
  const char kind = reader.byte();
  const auto name = significant_part(reader.string());
  reader.expect_end();
  if (kind == 'S') {
    context_.statements.remove(name);
  } else if (kind != 'P') {
    throw Error("08P01", fmt::format("invalid CLOSE message subtype {}", int{kind}));
  } else if (name.empty()) {
    executor::close(context_, unnamed_);
  } else {
    if (const auto found = context_.portals.find(name); found != context_.portals.end()) {
      executor::close(context_, found->second);
      context_.portals.erase(found);
    }
    co_await executor::close_cursor(context_, name);
  }
  co_return client_.send(server::kCloseComplete);
}

Portal& ExtendedQuery::new_portal(std::string_view name) {
  if (!name.empty()) require_room_for_portal(context_.portals);
  Portal& portal = name.empty() ? unnamed_ : context_.portals[std::string(name)];
  if (context_.find_portal(name) != nullptr || context_.statements.cursors.find(name) != nullptr) {
    client_.acknowledge_parse();
    throw Error("42P03", fmt::format("cursor \"{}\" already exists", name));
  }
  executor::close(context_, portal);
  return portal;
}

Portal& ExtendedQuery::find_portal(std::string_view name) {
  Portal* portal = name.empty() ? &unnamed_ : context_.find_portal(name);
  if (portal == nullptr && context_.statements.cursors.find(name) != nullptr) {
    throw unsupported("cannot send Execute for a cursor", "Use FETCH.");
  }
  if (portal == nullptr || !portal->statement ||
      portal->transaction != context_.transaction.serial()) {
    throw Error("34000", fmt::format("portal \"{}\" does not exist", name));
  }
  return *portal;
}

void ExtendedQuery::drop_unnamed() {
  context_.statements.remove("");
  executor::close(context_, unnamed_);
}

void ExtendedQuery::drop_portals() {
  context_.portals.clear();
  executor::close(context_, unnamed_);
  if (unnamed_.message.capacity() > 1024) std::string().swap(unnamed_.message);
}

}  // namespace shoal::frontend
