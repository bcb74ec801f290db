#include "executor/introspection.h"

#include <fmt/format.h>

#include "base/text.h"
#include "executor/position.h"
#include "executor/shared_snapshots.h"
#include "executor/supervision.h"
#include "planner/introspection.h"

namespace shoal::executor {
namespace {

// Works before `next`, which may be null.
class IntrospectionEditor final : public backend::Editor {
 public:
  IntrospectionEditor(std::shared_ptr<const Scope> scope, planner::Measured measured,
                      std::unique_ptr<backend::Editor> next)
      : scope_(std::move(scope)), measured_(std::move(measured)), next_(std::move(next)) {}

  std::optional<std::string> edit(std::string_view sql) override {
    latest_ = planner::rewrite_introspection(sql, scope_->context(), measured_);
    if (latest_) original_ = sql;
    auto edited = next_ ? next_->edit(latest_ ? latest_->sql : sql) : std::nullopt;
    if (!edited && latest_) return latest_->sql;
    return edited;
  }

  std::string_view edit_copy_data(std::string_view bytes, bool last) override {
    return next_ ? next_->edit_copy_data(bytes, last) : bytes;
  }

  void restore(Error& error) const override {
    if (next_) next_->restore(error);
    if (latest_) restore_position(error, *latest_, original_, scope_->context().client_encoding);
  }

 private:
  std::shared_ptr<const Scope> scope_;
  planner::Measured measured_;
  std::unique_ptr<backend::Editor> next_;
  std::optional<planner::Piece> latest_;
  std::string original_;
};

// Each shard looks the names up itself, on the session's search path.
std::string measuring_query(const planner::Measures& measures) {
  std::string relations = "NULL";
  if (measures.relations) {
    std::vector<std::string> lookups;
    for (const std::string& name : *measures.relations) {
      lookups.push_back("pg_catalog.to_regclass(" + quote_literal(name) + ")");
    }
    relations = fmt::format("ARRAY[{}]::pg_catalog.oid[]", fmt::join(lookups, ", "));
  }
  return fmt::format("SELECT shoal.measure('{{{}}}', {})", fmt::join(measures.sources, ","),
                     relations);
}

Task<std::string> measure_others(Context& context, const planner::Measures& measures,
                                 backend::Connection& home) {
  supervise(context);
  ShardSet others = context.participants().catalog()->all_shards();
  others.erase(others.begin());
  const transaction::Group group = co_await context.participants().join_all(others);
  for (const auto* member : group) member->connection->send_call(measuring_query(measures));
  std::vector<std::string> parts;
  for (const auto* member : group)
    parts.push_back((co_await member->connection->own_rows()).at(0).at(0).value_or("[]"));
  const std::string all = fmt::format("[{}]", fmt::join(parts, ","));
  co_return (co_await home.query("SELECT shoal.add_measures($1)", {all}))
      .at(0)
      .at(0)
      .value_or("{}");
}

}  // namespace

Task<> prepare_introspection(Context& context, const Portal& portal, backend::Connection& home) {
  auto scope = context.statements.scope();
  const auto measures = planner::find_measures(portal.text(), portal.bind.values, scope->context());
  planner::Measured measured;
  if (!measures.sources.empty()) measured.sums = co_await measure_others(context, measures, home);
  if (measures.exports_snapshot) measured.snapshots = co_await export_other_snapshots(context);
  home.editor = std::make_unique<IntrospectionEditor>(std::move(scope), std::move(measured),
                                                      std::move(home.editor));
}

}  // namespace shoal::executor
