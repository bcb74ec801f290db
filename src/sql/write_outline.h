#pragma once

#include "sql/outline.h"

namespace shoal::sql {

// One WHEN NOT MATCHED of a MERGE.
struct UnmatchedOutline {
  Range condition;
  std::vector<Range> values;
};

// An INSERT, UPDATE, DELETE or MERGE, from its verb on. Clauses are without their keywords, and
// empty if absent.
struct WriteOutline {
  Range whole;
  Range target;
  Range from;   // Also USING.
  Range where;  // Also MERGE's ON.
  Range returning;
  Range before_where;  // From the verb.
  Range tail;          // ON CONFLICT, WHEN and RETURNING, with their keywords.

  Range columns;  // INSERT's list.
  Range source;
  std::vector<std::vector<Range>> rows;  // Of a source that is only VALUES.
  std::vector<UnmatchedOutline> unmatched;
};

WriteOutline outline_of_write(const Query& write, const Tokens& tokens);

}  // namespace shoal::sql
