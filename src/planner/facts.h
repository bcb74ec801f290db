#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "planner/constant.h"
#include "planner/origin.h"

namespace shoal::planner {

// A column of one table reference, or of one subquery's output.
using Var = std::uint32_t;
using TermId = std::uint32_t;
// Rows of sharded tables that, once joined, are certain to come from one shard.
using Group = std::uint32_t;

// One end of a range of values.
struct Bound {
  bool is_upper = false;
  bool is_strict = false;
};

// A set of values.
struct Term {
  enum class Kind {
    values,
    range,   // The integers from values[0] to values[1].
    bound,   // Those on one side of values[0].
    column,  // Those that `var` takes.
    any_of,
    all_of,
  } kind = Kind::values;
  std::vector<Constant> values;
  std::vector<TermId> parts;
  Var var = 0;
  bool mentions_columns = false;
  Bound bound;
};

// Only the rows whose `var` is in `term` affect the statement's result.
struct Pin {
  Var var = 0;
  TermId term = 0;
};
using Pins = std::vector<Pin>;

// The row of a sharded table that a value was read from.
struct Lineage {
  Origin origin;
  Var key = 0;
  Group group = 0;
};

struct Variable {
  std::optional<types::KeyFamily> family;  // Set if equal values certainly have equal hashes.
  bool constant = false;                   // Holds constants that have their own types.
  std::optional<Group> group;              // Set if it holds the shard key of that group's rows.
  std::optional<std::size_t> table;        // Its reference, if it is a stored column.
  std::vector<TermId> terms;               // Each one pins it.
  std::optional<Lineage> lineage;
  bool sorts_as_key = false;  // Its inequalities hold for locators too.
  bool is_key_part = false;   // Holds one of the columns of a key that has several.
};

// What is known about a statement's columns: which values matter, and which rows lie together.
class Facts {
 public:
  Var add_variable(Variable variable);
  Variable& operator[](Var var) { return variables_[var]; }
  const Variable& operator[](Var var) const { return variables_[var]; }
  Var next_variable() const { return static_cast<Var>(variables_.size()); }

  const Term& term(TermId id) const { return terms_[id]; }
  TermId values(std::vector<Constant> values, Term::Kind kind = Term::Kind::values);
  TermId bound(Constant value, Bound bound);
  TermId column(Var var);
  TermId combine(Term::Kind kind, std::vector<TermId> parts);
  // The pins that hold whichever of `alternatives` is true.
  Pins either(const std::vector<Pins>& alternatives);

  // `var`, and those whose values are certain to include all of its own.
  std::vector<Var> sources(Var var) const;
  // The values of `var` that matter, in terms of constants alone. Nothing if any may.
  std::optional<TermId> resolve(Var var);
  // Whether it names its values, rather than only bounding them.
  bool is_listed(TermId id) const;
  // Says that the constants which `var` holds may be converted to another type.
  void loosen(Var var);
  std::vector<Term> take_terms() { return std::move(terms_); }

  Group add_group(std::size_t keyspace);
  Group next_group() const { return static_cast<Group>(groups_.size()); }
  Group root(Group group) const;
  std::size_t keyspace(Group group) const { return groups_[group].keyspace; }
  // The group whose shard key `var` holds, after all merges so far.
  std::optional<Group> group_of(Var var) const;
  // Merges the group of `var`, if it is in [first, last), into that of an equal column.
  void attach(Var var, Var equal, Group first, Group last);
  void merge(Group own, Group other, Group first, Group last);
  // Where a foreign key makes rows with equal values have equal shard keys, pins the key of `var`.
  void follow_foreign_key(Var var, Var equal);

 private:
  struct GroupNode {
    Group parent;
    std::size_t keyspace;
  };

  TermId add(Term term);
  bool share_key(Var a, Var b) const;
  bool flows(Var from, Var to) const;
  std::optional<TermId> resolve_term(TermId id, Var var);

  std::vector<Variable> variables_;
  std::vector<Term> terms_;
  std::vector<GroupNode> groups_;
  std::vector<TermId> resolving_;
  std::size_t steps_ = 0;
};

}  // namespace shoal::planner
