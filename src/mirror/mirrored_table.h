#pragma once

#include <string>
#include <vector>

#include "mirror/row_text.h"

namespace shoal::mirror {

// A table's stored columns, and the SQL with which a mirror handles its rows on any shard. The
// parts come from metastore/sql/mirrored_tables.sql.
struct MirroredTable {
  struct Column {
    std::string name;
    std::string quoted;
    std::string parsed;
    std::string as_key;
    std::string equality;
    bool is_fixed;  // No UPDATE may set it.
  };

  // Gets `lists_of` these columns as $1, and gives one text[].
  struct Statement {
    std::string sql;
    ColumnNumbers columns;
  };

  Oid oid;  // On the shard that is read.
  std::string name;
  std::string keyspace;
  std::string locator_sql;  // Of the row "o".
  std::string digest_sql;
  bool runs_code;   // Storing a row may, so that its owner must do it.
  bool names_rows;  // No two rows are equal in the columns that have an `equality`.
  std::vector<Column> columns;
  std::vector<std::string> generated;  // The names of its other columns, which a stream may have.

  ColumnNumbers all_columns() const;
  ColumnNumbers key_columns() const;
  // What tells rows apart, as far as anything does.
  ColumnNumbers identity_columns() const;
  std::string listed(const ColumnNumbers& numbers, std::string_view prefix = "") const;

  // Gives each row's locator, in hex.
  Statement locating() const;
  Statement inserting() const;
  // No whole statement, but a subquery that has the rows under their columns' names.
  Statement naming() const;
  // These four are for rows with the same `shape_of` as `sample`.
  // Each row is followed by the number of its copies.
  Statement deleting(const Tuple& sample) const;
  // Gives the places, from 1, of the rows that it found. Nothing if there is no column to set.
  std::optional<Statement> updating(const Tuple& sample) const;
  // Gives the values of the row with that identity.
  Statement reading(const Tuple& sample) const;
  // Gives something if the table has just that row. It waits for a transaction that has
  // changed the row, as that may have committed on other shards.
  Statement seeking(const Tuple& sample) const;
  std::string shape_of(const Tuple& row) const;
};

}  // namespace shoal::mirror
