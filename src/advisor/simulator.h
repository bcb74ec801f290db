#pragma once

#include "advisor/layout.h"
#include "advisor/routing.h"
#include "advisor/session.h"

namespace shoal::advisor {

// Routes a workload by the catalogs of clusters that do not exist.
class Simulator {
 public:
  // Keeps the statements that use the database's tables or functions.
  Simulator(Session& session, const Database& database, Owners owners, const Workload& workload);

  const std::vector<Statement>& statements() const { return statements_; }
  double unparsed_calls() const { return unparsed_calls_; }
  const std::string& parse_error() const { return parse_error_; }  // The commonest.
  double rare_calls() const { return rare_calls_; }                // Of shapes past the limit.
  // How many layouts can be tried in a few seconds.
  std::size_t affordable_layouts() const;

  // Of all statements, or those of one table.
  std::vector<Route> route(const Layout& layout, const std::vector<Scope>& scopes,
                           std::optional<std::size_t> table = {}) const;

 private:
  planner::Context imagine(const Layout& layout, const std::vector<Scope>& scopes) const;
  std::optional<Statement> examine(Shape shape, const planner::Context& context) const;

  const Database& database_;
  Owners owners_;
  nlohmann::json schema_;
  std::shared_ptr<const catalog::Functions> builtins_;
  std::map<Oid, std::size_t> tables_by_oid_;  // Partitions too.
  std::map<std::pair<Oid, std::string>, int> column_numbers_;
  std::vector<Statement> statements_;
  double unparsed_calls_ = 0;
  std::string parse_error_;
  double rare_calls_ = 0;
};

}  // namespace shoal::advisor
