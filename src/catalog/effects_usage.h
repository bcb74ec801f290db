#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "catalog/effects.h"
#include "catalog/effects_words.h"

// What a piece of code says by itself, before any name in it is looked up.
namespace shoal::catalog {

enum class Access { read, insert, modify };

struct TableUse {
  QualifiedName table;
  Access access = Access::read;
  bool outermost = false;  // Not in a subquery.
  bool guessed = false;    // The word may be no table at all.
  // The names in its statement, but for fields of a trigger's NEW and OLD.
  std::shared_ptr<const std::set<std::string>> mentions;
  bool for_rows = true;  // False where DDL or LOCK merely names it.
};

struct Usage {
  Effects effects;
  std::vector<TableUse> tables;
  std::vector<QualifiedName> calls;
  std::set<std::string> operators;
  // Targets of DDL that changes the schema unless they are temporary.
  std::vector<QualifiedName> altered;
};

// A relation's code: an expression, a query, or the definition of a rule.
Usage scan_sql(std::string_view code);

// The body of a function or a DO block, in any language.
Usage scan_body(std::string_view body);

// Adds the tables, calls and operators of one statement.
void scan_references(const Statement& statement, Usage& usage);

}  // namespace shoal::catalog
