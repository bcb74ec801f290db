#pragma once

#include <functional>
#include <set>

#include "advisor/domains.h"
#include "advisor/layout.h"
#include "advisor/routing.h"

namespace shoal::advisor {

// Chooses which tables to distribute and by what, which to replicate, and which to leave.
class SchemaPlanner {
 public:
  SchemaPlanner(const Database& database, const Owners& owners,
                const std::vector<Statement>& statements);

  // From the schema and the samples alone: the keys that keep most of the data together.
  Layout propose() const;
  // Changes one table at a time, with at most `tries` calls, while `score` rises notably.
  Layout improve(Layout layout, const std::function<double(const Layout&)>& score,
                 std::size_t tries) const;
  // The table gets this key, and the distributed tables that can follow it do.
  Layout with_key(Layout layout, std::size_t table, std::size_t column) const;

  // Why the table has its place.
  std::string explain(const Layout& layout, std::size_t table) const;

 private:
  using Members = std::map<std::size_t, std::size_t>;  // From a table to its key.

  bool is_large(std::size_t table) const;
  double merit(const Members& members) const;
  std::string replication_obstacle(const Layout& layout, std::size_t table) const;
  bool add_reference(Layout& layout, std::size_t table) const;
  Layout settle(Layout layout) const;
  // The labels of the tables whose rows lie with those of a distributed one.
  std::vector<std::string> companions(const Layout& layout, std::size_t table) const;
  std::vector<Layout> neighbours(const Layout& layout, std::size_t table) const;

  const Database& database_;
  const std::vector<Statement>& statements_;
  const Domains domains_;
  std::vector<std::vector<double>> fitness_;  // By table and column. 0 for one that will not do.
  std::map<std::size_t, Members> members_;    // By domain.
  std::vector<std::set<std::size_t>>
      needs_;  // By table, those that it refers to or is joined with.
  std::vector<double> weights_;
  std::vector<bool> is_often_written_;
  bool is_toy_ = true;  // No table has enough rows to judge by.
};

}  // namespace shoal::advisor
