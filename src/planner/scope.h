#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/string_map.h"
#include "planner/facts.h"
#include "sql/query.h"

// The columns and CTEs that a part of a query can name.
namespace shoal::planner {

struct Field {
  std::string name;  // Empty if only a server can tell.
  Var var = 0;
  bool nullable = false;  // An outer join or a grouping set may put NULL in place of its value.
  bool stored = false;    // Comes straight from a table.
  // The item of FROM that it is a column of, and which one. Null if that is not certain.
  const sql::From* item = nullptr;
  std::size_t position = 0;
};

struct Fields {
  std::vector<Field> list;
  bool partial = false;  // There are others, at unknown positions.

  // The first of that name. PostgreSQL rejects a name that is ambiguous.
  const Field* find(std::string_view name) const;
  bool may_have_others() const;
  void append(const Fields& other);
  void make_nullable();
};

// The rows of a query or of a FROM item.
struct Rowset {
  Fields fields;
  // Empty if every shard would compute all the rows. Otherwise each shard computes its own part,
  // which is exact once these groups are merged into one.
  std::vector<Group> groups;
};

// Rows, with the names of the tables that they were joined from.
struct Source : Rowset {
  struct Table {
    std::string schema;
    std::string name;
    Fields fields;
  };
  std::vector<Table> tables;

  void append(Source other);
  void make_nullable();
};

// One SELECT, INSERT and so on.
struct Level {
  const Level* parent = nullptr;
  const sql::Query* query = nullptr;
  std::size_t depth = 0;
  mutable bool aggregated = false;
  mutable std::size_t references = 0;  // To its columns, so far.
  mutable std::vector<const sql::Window*> windows;
};

struct Scope;

struct CteState {
  const sql::Cte* cte = nullptr;
  enum class Progress { waiting, started, done } progress = Progress::waiting;
  bool recurses = false;
  Rowset rows;
  std::vector<Var> uses;  // The first variable of each reference.
};
using Ctes = StringMap<CteState>;

struct Scope {
  const Scope* parent = nullptr;
  const Level* level = nullptr;
  const Source* source = nullptr;
  Ctes* ctes = nullptr;

  Scope with(const Source& rows) const { return {this, level, &rows}; }

  struct Found {
    const Field* field = nullptr;  // Null unless it is certain.
    const Level* level = nullptr;  // The outermost that it may belong to.
  };
  // These take the names as the catalog spells them.
  Found find_column(std::string_view schema, std::string_view table, std::string_view name) const;
  const Fields* find_table(std::string_view schema, std::string_view table) const;
};

}  // namespace shoal::planner
