#include "executor/clock.h"

#include <algorithm>

#include "copy/widener.h"
#include "executor/position.h"
#include "planner/clock.h"

namespace shoal::executor {
namespace {

using transaction::Participant;

class ClockEditor final : public backend::Editor {
 public:
  ClockEditor(std::shared_ptr<const Scope> scope, planner::Instants instants)
      : scope_(std::move(scope)), instants_(std::move(instants)) {}

  // Call before sending a COPY.
  Task<> prepare_copy(backend::Connection& connection, std::string_view sql) {
    const auto defaults = planner::find_copy_defaults(sql, scope_->context(), instants_);
    if (!defaults) co_return;
    const std::uint16_t format[] = {defaults->layout.format == copy::Format::binary};
    connection.send_parse({edit(defaults->query).value_or(defaults->query)});
    connection.send_bind("", 0, {}, format);
    connection.send_execute("", 0);
    connection.sync();
    widener_.emplace(defaults->layout, defaults->columns,
                     (co_await connection.result()).rows.at(0));
    if (defaults->layout.encodings.client != scope_->context().client_encoding &&
        !types::is_plain_ascii(widener_->prefix())) {
      throw unsupported(
          "cannot add a default that is not ASCII to data with COPY's ENCODING option",
          "Set client_encoding instead.");
    }
  }

  std::optional<std::string> edit(std::string_view sql) override {
    latest_ = planner::pin_clock(sql, scope_->context(), instants_, widener_.has_value());
    if (!latest_) return std::nullopt;
    original_ = sql;
    return latest_->sql;
  }

  std::string_view edit_copy_data(std::string_view bytes, bool last) override {
    return widener_ ? widener_->feed(bytes, last) : bytes;
  }

  void restore(Error& error) const override {
    if (!latest_) return;
    restore_position(error, *latest_, original_, scope_->context().client_encoding);
    if (!widener_) return;
    // The context may show the row.
    std::string where(error.get('W'));
    const auto at = where.find(": \"" + widener_->prefix());
    if (at != std::string::npos) error.set('W', where.erase(at + 3, widener_->prefix().size()));
  }

 private:
  std::shared_ptr<const Scope> scope_;
  planner::Instants instants_;
  std::optional<planner::Piece> latest_;
  std::string original_;
  std::optional<copy::Widener> widener_;
};

// JSON writes a time in one way, whatever DateStyle is.
Task<planner::Instants> read_clock(backend::Connection& connection) {
  const auto rows = co_await connection.query(
      "SELECT pg_catalog.to_json(pg_catalog.now()), "
      "pg_catalog.to_json(pg_catalog.statement_timestamp())");
  const auto unquoted = [&](std::size_t column) {
    const std::string json = rows.at(0).at(column).value_or("");
    return json.substr(1, json.size() - 2);
  };
  co_return planner::Instants{unquoted(0), unquoted(1)};
}

}  // namespace

planner::ClockUse clock_use(const Portal& portal) {
  // The plan of a shape does not know what its literals are.
  const auto is_clock_word = [](const Value& value) {
    return planner::is_clock_word(value.bytes.value_or(""));
  };
  planner::ClockUse use = portal.plan().clock;
  if (!portal.lifted_from.empty() && std::ranges::any_of(portal.bind.values, is_clock_word)) {
    use.transaction = use.literal = true;
  }
  return use;
}

bool needs_shared_clock(Context& context, planner::ClockUse use, const transaction::Group& group) {
  for (const Participant* member : group) member->connection->editor = nullptr;
  if (!use.transaction && !use.statement) return false;
  auto& clock = context.participants().clock;
  const Participant& first = *group.front();
  if (use.transaction && first.begun && !clock.keeper && clock.time.empty()) {
    clock.keeper = first.connection->shard();
  }
  if (group.size() > 1 || clock.in_steps) return true;
  // The keeper's connection will not outlast the statement.
  if (use.transaction && first.begun && context.participants().replicas.is_open()) return true;
  return use.transaction &&
         (clock.keeper ? *clock.keeper != first.connection->shard() : !clock.time.empty());
}

Task<> share_clock(Context& context, const Portal& portal, planner::ClockUse use,
                   const transaction::Group& group) {
  auto& clock = context.participants().clock;
  std::string& statement = clock.statement_time;
  const bool asks_statement =
      use.statement && statement.empty() && (group.size() > 1 || clock.in_steps);
  // A literal is local time, and the zone may have changed.
  const bool asks_time = use.transaction && (clock.time.empty() || (use.literal && clock.keeper));
  if (asks_time || asks_statement) {
    // Without a keeper the statement is a lone read, and the answer's time is as good as any.
    const Participant& source = asks_time && clock.keeper
                                    ? context.participants().held().at(*clock.keeper)
                                    : *group.front();
    planner::Instants read = co_await read_clock(*source.connection);
    if (asks_statement) statement = portal.alone ? read.transaction : read.statement;
    if (asks_time) clock.time = std::move(read.transaction);
  }
  const bool copies_in = std::holds_alternative<planner::CopyIn>(portal.plan().action);
  for (const Participant* member : group) {
    backend::Connection& connection = *member->connection;
    const bool keeps_time = clock.keeper == connection.shard();
    if (keeps_time && statement.empty()) continue;
    auto editor = std::make_unique<ClockEditor>(
        context.statements.scope(), planner::Instants{keeps_time ? "" : clock.time, statement});
    if (copies_in) co_await editor->prepare_copy(connection, portal.text());
    connection.editor = std::move(editor);
  }
}

}  // namespace shoal::executor
