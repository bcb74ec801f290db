#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "catalog/catalog.h"
#include "planner/plan.h"
#include "sql/shape.h"

// Pure functions of their arguments; any thread may call them. Text that does not parse throws
// 42601, text past a limit 54001, and what Shoal cannot answer exactly 0A000.
namespace shoal::planner {

// All that a statement's meaning depends on besides its text.
struct Context {
  catalog::Snapshot catalog;
  std::string role;         // current_user.
  std::string search_path;  // As SHOW prints it.
  std::string client_encoding = "UTF8";
  bool standard_conforming_strings = true;
  std::vector<std::string> temporary_relations;
  bool row_security = true;
  std::string time_zone;  // Empty if it is not known.
};

// The statements of a query string, as views of it. Empty ones are left out.
std::vector<std::string_view> split_statements(std::string_view text, const Context& context);

// Plans one statement, or none. Several throw 42601.
Plan plan_statement(std::string_view text, const Context& context);

// A statement whose literals became parameters.
struct Lifted {
  Plan plan;  // Routed or Insert. Holds whatever values the lifted literals take.
  std::string sql;
  std::vector<Oid> types;             // By parameter; 0 for a quoted literal.
  std::vector<std::size_t> literals;  // By parameter, its position in Shape::literals.
  bool is_exact = false;              // `sql` may run in place of the client's text.
  bool is_plain_write = false;        // So may a prepared `sql`, once the text has proved sound.
};

// Lifts the literals whose type and meaning stay the same as parameters; there may be none. Which
// those are depends on the shape's key alone. Returns nothing if the plan would be of another kind.
std::optional<Lifted> lift_literals(std::string_view text, const sql::Shape& shape,
                                    const Context& context);

}  // namespace shoal::planner
