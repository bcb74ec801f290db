#pragma once

#include <deque>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "catalog/body.h"

// Proves that code finds sharded rows only by values that lead to the shard where it runs.
//
// Columns whose equal values share a shard form a family: the keys of a keyspace, or a unique
// column and the tenant-local foreign keys to it. A value is marked with a family if the rows that
// have it there are on this shard. A table is confined if a column of it equals a value with that
// column's mark. Its own columns then give marks in turn.
namespace shoal::catalog::locality {

struct Marks {
  // Pairs of a field and a family. The field is empty for the value itself.
  std::set<std::pair<std::string, std::string>> marks;
  bool null = false;  // It equals nothing, and so is as good as having every mark.

  Marks field(const std::string& name) const;
  void set_field(const std::string& name, const Marks& value);
  // Keep what holds for either value, and add what holds for an equal one.
  void meet(const Marks& other);
  void add(const Marks& other);
  bool shares_family(const Marks& column) const;
  auto operator<=>(const Marks&) const = default;
};

struct Columns {
  std::vector<std::string> names;
  std::vector<Marks> values;
  bool partial = false;  // Others follow.

  void add(std::string name, Marks value);
  Marks first() const { return values.empty() ? Marks{} : values[0]; }
  Marks whole() const;
  bool operator==(const Columns&) const = default;
};

// Only the rows matter whose columns, by position, have these marks.
using Pins = std::map<std::size_t, Marks>;

struct Verdict {
  std::string stray;     // Why the code may miss rows, as a sentence.
  bool guarded = false;  // It inserts rows that only the guard keeps to this shard.
  // The tables whose own code it runs, by these events. Null may be any table.
  std::set<std::pair<const Relation*, unsigned>> tables;
  // A row that is given another shard's key is gone at once, but an id still seems to lead to it.
  std::set<Oid> moved;
  std::set<Oid> found_by_id;

  void add(const Verdict& other);
};

class Prover {
 public:
  explicit Prover(const Catalog& catalog);

  const Relation* find(Oid oid) const;
  Verdict judge_function(const Routine& routine);
  Verdict judge_trigger(const Trigger& trigger);
  Verdict judge_expression(const Relation& table, const std::string& sql, bool is_condition);
  // True if firing a statement trigger on each shard, for that shard's rows, equals firing it once.
  bool works_row_by_row(const Trigger& trigger);

 private:
  struct Frame {
    const Body* body = nullptr;
    std::map<std::string, Marks> variables;
    std::map<std::string, std::string> aliases;
    std::optional<std::vector<Marks>> executed_with;
    const Trigger* trigger = nullptr;
    bool changed = false;
  };
  struct Place {
    std::size_t item = 0;
    std::size_t column = 0;
  };
  // A table, subquery or function in FROM.
  struct Item {
    std::string name;
    const sql::From* from = nullptr;
    Columns columns;
    Verdict verdict;
    unsigned writes = 0;                                       // Events.
    std::vector<const sql::Expr*> conditions;                  // That its rows must meet to matter.
    std::vector<std::pair<std::size_t, Place>> equal_columns;  // By USING.
  };
  struct Scope {
    const Scope* outer = nullptr;
    std::vector<Item> items;
    std::set<std::string> merged;  // Columns that mean the first of their name.
    const sql::Cte* cte = nullptr;
    Item cte_rows;
    bool cte_takes_pins = false;
  };
  struct Called {
    Verdict verdict;
    Marks result;
    bool running = true;
    bool reentered = false;
  };

  // locality_code.cpp
  const Body& body_of(const Routine& routine);
  std::vector<const Routine*> routines_of(const Trigger& trigger) const;
  bool triggers_change_key(const Relation& table);
  Marks run(const Routine& routine, Frame frame);
  void run(const Step& step);
  void assign(const Step::Target& target, const Marks& value);
  Marks* variable(std::string name);
  Marks call(const Routine& routine, const std::vector<Marks>& arguments);
  bool works_row_by_row(const Step& step);

  // locality_expression.cpp
  Marks value(const sql::Expr& expr, const Scope& scope);
  Marks computed_value(const sql::Expr& expr, const Scope& scope);
  Marks value_if_confined(const sql::Expr& expr, const Scope& scope);
  void walk(const std::vector<sql::Expr>& list, const Scope& scope);
  void condition(const sql::Expr& expr, const Scope& scope);
  Marks column(const sql::Expr& expr, const Scope& scope);
  Marks call(const sql::Expr& expr, const Scope& scope);
  void call_blindly(const std::string& name);
  std::optional<Place> place_of(const sql::Expr& expr, const Scope& scope);
  Pins pins_of(const sql::Expr& condition, const Scope& scope, std::size_t item);
  Pins pins_of_equality(const sql::Expr& left, const sql::Expr& right, const Scope& scope,
                        std::size_t item);

  // locality_query.cpp
  Columns query(const sql::Query& query, const Scope& outer, const Pins& pins = {});
  void define(const sql::Cte& cte, bool recursive, Scope& scope);
  Columns combine(const sql::Query& query, const Scope& scope, const Pins& pins);
  Columns select(const sql::Query& query, const Scope& outer, const Pins& pins);
  Columns insert(const sql::Query& query, const Scope& outer);
  void finish_branches(const sql::Query& query, Scope& scope);
  bool change_rows(const sql::From& target, const std::vector<sql::Target>& assignments,
                   const Scope& scope);
  Columns outputs(const sql::Query& query, const Scope& scope,
                  std::vector<std::optional<Place>>* origins = nullptr);
  void add_items(const sql::From& from, Scope& scope, unsigned writes = 0);
  void confine(Scope& scope, const std::map<std::size_t, Pins>& given);
  void read(Scope& scope, std::size_t index, const Pins& pins);
  Columns read_table(const Item& item, const Scope& scope, const Pins& pins);
  Columns read_relation(const Relation& table, const Item& item, const Pins& pins);
  Columns read_sharded(const Relation& table, const Item& item, const Pins& pins);

  // locality_marks.cpp
  const Columns& families(const Relation& table);
  std::vector<const Relation*> candidates(const sql::Name& name) const;
  static void add_with_reached(const Relation& table, Event event, std::set<Oid>& tables);
  void stray(std::string why);
  bool exhausted();
  // Runs `work`, and returns its verdict in place of adding it to the present one.
  template <typename Work>
  Verdict apart(const Work& work) {
    Verdict outer = std::exchange(verdict_, {});
    work();
    return std::exchange(verdict_, std::move(outer));
  }

  const Catalog& catalog_;
  std::map<Oid, const Relation*> by_oid_;
  std::multimap<std::string, const Relation*, std::less<>> by_name_;
  std::set<std::pair<Oid, std::size_t>> referenced_;  // Columns, by tenant-local foreign keys.
  std::map<const Relation*, Columns> families_;
  std::map<const Relation*, std::optional<sql::Query>> views_;
  std::map<const Relation*, bool> triggers_change_key_;
  std::map<const Routine*, Body> bodies_;
  std::map<std::pair<const Routine*, std::vector<Marks>>, Called> calls_;
  Frame frame_;
  Verdict verdict_;
  const sql::From* driver_ = nullptr;  // While set, it alone is confined from the start.
  std::size_t work_ = 0;
  int depth_ = 0;
};

// The mark of a shard key that leads here. That of one of several columns only shows it unchanged.
Marks key_of(const Relation& table, std::size_t place = 0);
// Without the marks of timestamps, which a variable's type may round.
Marks once_stored(Marks value);
inline bool looks_at_shards(const Effects& effects) {
  return effects.uses_sharded || effects.dynamic_sql;
}

}  // namespace shoal::catalog::locality
