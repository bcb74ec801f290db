#pragma once

#include <map>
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

// One side of `=` or IN: a column, a variable or a field, as far as its words show.
struct Operand {
  std::string qualifier;
  std::string name;
  bool literal = false;

  bool is_trigger_field() const { return qualifier == "new" || qualifier == "old"; }
};

// For each name in a statement's equalities, its qualifier there and the other side.
using Equalities = std::multimap<std::string, std::pair<std::string, Operand>>;
Equalities find_equalities(Phrase words);

struct TableUse {
  QualifiedName table;
  Access access = Access::read;
  bool outermost = false;  // Not in a subquery.
  bool guessed = false;    // The word may be no table at all.
  // The names in its statement, but for fields of a trigger's NEW and OLD.
  std::shared_ptr<const std::set<std::string>> mentions;
  std::shared_ptr<const Equalities> equalities;  // Null in other languages than SQL.
  std::string alias;                             // The word after the table, which may be one.
  bool for_rows = true;                          // False where DDL or LOCK merely names it.
};

struct Usage {
  Effects effects;
  std::vector<TableUse> tables;
  std::vector<QualifiedName> calls;
  std::set<std::string> operators;
  std::set<std::string> trigger_fields;  // Of NEW and OLD.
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
