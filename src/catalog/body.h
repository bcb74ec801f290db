#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "sql/query.h"

// The body of a function as queries and assignments, without its flow of control.
namespace shoal::catalog {

// Stands in SQL that is put together at run time for a name that the text does not show.
constexpr std::string_view kAnyName = "shoal_any_name";
// The variable that RETURN assigns.
constexpr std::string_view kReturned = "$0";

struct Step {
  struct Target {
    std::string variable;
    std::string field;  // Empty for all of it.
  };

  // An expression is a SELECT of it. Absent for other statements, whose targets get unknown values.
  std::optional<sql::Query> query;
  std::vector<Target> targets;
  std::string text;
  Effects effects;

  // Of EXECUTE: a SELECT of its text and its USING, and the expressions there that $1... stand for.
  std::optional<sql::Query> executed;
  std::vector<const sql::Expr*> parameters;
};

struct Body {
  std::vector<Step> steps;
  std::set<std::string> records;  // Variables that take the names of their fields from a query.
  std::map<std::string, std::string> aliases;
  bool procedural = false;
  bool prefers_variables = false;  // To columns of the same name.
  bool catches_refusals = false;
};

Body read_body(const Routine& routine, const Catalog& catalog);

// Nothing for another kind of statement, or for bad syntax.
std::optional<sql::Query> parse_code(std::string_view text);

// The text that `expr` gives EXECUTE, with kAnyName for names and a further parameter for each
// quoted value. Nothing if it could be any SQL.
std::optional<std::string> spell_out(const sql::Expr& expr,
                                     std::vector<const sql::Expr*>& parameters);

}  // namespace shoal::catalog
