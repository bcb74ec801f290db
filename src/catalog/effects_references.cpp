#include <optional>
#include <utility>

#include "catalog/effects_usage.h"

namespace shoal::catalog {
namespace {

// Finds the names that stand where a table can stand, by the keywords and brackets before them.
class ReferenceScanner {
 public:
  ReferenceScanner(Phrase words, Usage& usage) : words_(words), usage_(usage) {}

  void scan(bool has_verb) {
    if (has_verb) read_verb();
    while (at_ < words_.size()) {
      const Word& word = words_[at_];
      if (word.kind == Word::Kind::symbol) {
        read_symbol(word);
      } else if (!word.is_name()) {
        expected_.reset();
      } else if (starts_cte()) {
        begin_cte();
      } else if (!read_keyword(word)) {
        read_name();
        continue;
      }
      ++at_;
    }
  }

 private:
  // One level of brackets.
  struct Level {
    std::optional<Access> list;     // Set where a comma leads to another table.
    bool from_is_argument = false;  // As in extract(year FROM t).
    bool using_has_tables = false;  // In DELETE and MERGE.
    bool in_with = false;
    bool recursive = false;
    std::optional<std::string> coming_cte;  // In scope once its query ends.
    std::vector<std::string> ctes;
  };

  Level& level() { return levels_.back(); }
  const Word& before() const { return words_[at_ - 1]; }
  const Word& after() const { return words_[at_ + 1]; }

  void expect_list(Access access) { expected_ = level().list = access; }

  // Commands that name their tables without FROM.
  void read_verb() {
    const Word& verb = words_[0];
    ddl_ = verb.is_any({"create", "alter", "drop", "comment", "grant", "revoke"});
    const bool fills = words_[words_.skip(1, {"unlogged"})].is_any({"table", "materialized"});
    for_rows_ = ddl_ ? fills : !verb.is_any({"lock", "analyze", "analyse", "cluster", "reindex"});
    level().from_is_argument = verb.is_any({"fetch", "move", "revoke", "copy", "set"});
    if (verb.is_any({"truncate", "refresh"}) || (verb.is("copy") && !after().is("("))) {
      expect_list(verb.is("copy") && words_.contains("to") ? Access::read : Access::modify);
    } else if (verb.is_any({"lock", "analyze", "analyse", "cluster", "reindex"})) {
      expect_list(Access::read);
    } else {
      return;
    }
    at_ = words_.skip(1, {"table", "verbose", "materialized", "view", "concurrently"});
  }

  void read_symbol(const Word& symbol) {
    if (symbol.is_any({"(", "["})) {
      // A bracket where a table is due opens a join or a subquery.
      levels_.push_back(
          {.list = expected_,
           .from_is_argument = before().is_any({"extract", "overlay", "substring", "trim"})});
      return;
    }
    expected_ = symbol.is(",") ? level().list : std::nullopt;
    if (symbol.is_any({")", "]"})) {
      close_level();
    } else if (symbol.is("::")) {
      read_cast();
    } else if (!symbol.is_any({",", "."})) {
      usage_.operators.insert(symbol.text);
    }
  }

  void close_level() {
    if (levels_.size() == 1) return;
    for (const std::string& name : level().ctes) ctes_.erase(ctes_.find(name));
    levels_.pop_back();
    if (!after().is("as")) admit_cte();
  }

  void read_cast() {
    if (words_[words_.skip(at_ + 1, {"pg_catalog", "."})].is_any(
            {"regclass", "regcollation", "regnamespace", "regoper", "regoperator", "regproc",
             "regprocedure", "regrole", "regtype"})) {
      usage_.effects.needs_home = true;
    }
  }

  // name [(columns)] AS [NOT] [MATERIALIZED] (
  bool starts_cte() {
    if (!level().in_with || !before().is_any({"with", "recursive", ","})) return false;
    std::size_t next = at_ + 1;
    if (words_[next].is("(")) {
      next += 2;
      while (words_[next].is(",")) next += 2;
      ++next;
    }
    return words_[next].is("as") && words_[words_.skip(next + 1, {"not", "materialized"})].is("(");
  }

  void begin_cte() {
    level().coming_cte = words_[at_].text;
    if (level().recursive) admit_cte();
  }

  void admit_cte() {
    if (auto name = std::exchange(level().coming_cte, std::nullopt)) {
      ctes_.insert(*name);
      level().ctes.push_back(std::move(*name));
    }
  }

  bool read_keyword(const Word& word) {
    if (before().is(".")) return false;
    if (word.is_any({"only", "lateral"})) return true;
    // Where a table is due, only a reserved word is not one.
    if (expected_ && !word.is_any({"select", "with", "values", "table", "from"}) &&
        !starts_rows_from()) {
      return false;
    }
    expected_.reset();
    return read_table_keyword(word) || read_write_keyword(word) || read_clause_keyword(word);
  }

  bool starts_rows_from() const { return words_[at_].is("rows") && after().is("from"); }

  bool read_table_keyword(const Word& word) {
    if (word.is("from")) {
      const bool compares = before().is("distinct") && words_[at_ - 2].is_any({"is", "not"});
      if (!compares && !level().from_is_argument) expect_list(Access::read);
    } else if (word.is("join") || (word.is("table") && (!ddl_ || before().is("as")))) {
      expected_ = Access::read;
    } else if (word.is("using")) {
      if (std::exchange(level().using_has_tables, false)) expect_list(Access::read);
    } else {
      return false;
    }
    return true;
  }

  bool read_write_keyword(const Word& word) {
    if (word.is("insert") && after().is("into")) {
      expected_ = Access::insert;
      ++at_;
    } else if ((word.is("delete") && after().is("from")) ||
               (word.is("merge") && after().is("into"))) {
      expected_ = Access::modify;
      level().using_has_tables = true;
      ++at_;
    } else if (word.is("update") && starts_update()) {
      expected_ = Access::modify;
    } else if (!word.is_any({"update", "share"}) || !before().is_any({"for", "key"})) {
      return false;
    }
    level().in_with = false;
    level().list.reset();
    usage_.effects.writes = true;  // Or locks rows.
    return true;
  }

  // UPDATE [ONLY] table [*] [[AS] alias] SET
  bool starts_update() const {
    std::size_t next = words_.skip(at_ + 1, {"only", "(", "%"});
    if (!words_[next].is_name()) return words_[next].is("?");
    words_.take_name(next);
    next = words_.skip(next, {")", "*", "as"});
    return words_[next].is("set") || (words_[next].is_name() && words_[next + 1].is("set"));
  }

  bool read_clause_keyword(const Word& word) {
    if (word.is("with")) {
      level().in_with = true;
      level().recursive = after().is("recursive");
      // FROM f() WITH ORDINALITY goes on with its list, as does a cast to a time WITH TIME ZONE.
      if (before().is("(")) level().list.reset();
    } else if (word.is_any({"select", "values", "where", "group", "having", "window", "order",
                            "limit", "offset", "fetch", "for", "union", "intersect", "except",
                            "returning", "into", "set"})) {
      // SEARCH and CYCLE clauses, between one CTE and the next, have a SET.
      if (!word.is("set")) level().in_with = false;
      level().list.reset();
    } else {
      return false;
    }
    return true;
  }

  void read_name() {
    const bool is_alias = before().is("as");
    QualifiedName name = words_.take_name(at_);
    const std::optional<Access> access = std::exchange(expected_, std::nullopt);
    // After a command's own table, brackets hold columns.
    const bool is_call =
        words_[at_].is("(") && !is_alias && (!access || is_function_place(*access));
    if (is_call) {
      if (name.name == "set_config") read_setting_name();
      usage_.calls.push_back(std::move(name));
    } else if (access &&
               (access != Access::read || !name.schema.empty() || !ctes_.contains(name.name))) {
      usage_.tables.push_back({.table = std::move(name),
                               .access = *access,
                               .outermost = levels_.size() == 1,
                               .mentions = mentions(),
                               .for_rows = for_rows_});
    }
  }

  bool is_function_place(Access access) const {
    return access == Access::read &&
           (levels_.size() > 1 || !words_[0].is_any({"copy", "analyze", "analyse"}));
  }

  void read_setting_name() {
    const Word& name = words_[at_ + 1];
    const bool named = name.is_string() && words_[words_.skip(at_ + 2, {"::", "text"})].is(",");
    usage_.effects.add_setting(named ? name.text : "");
  }

  std::shared_ptr<const std::set<std::string>> mentions() {
    if (!mentions_) {
      mentions_ = std::make_shared<std::set<std::string>>();
      for (std::size_t i = 0; i < words_.size(); ++i) {
        const bool of_trigger_row = words_[i - 1].is(".") && words_[i - 2].is_any({"new", "old"});
        if (words_[i].is_name() && !of_trigger_row) mentions_->insert(words_[i].text);
      }
    }
    return mentions_;
  }

  Phrase words_;
  Usage& usage_;
  std::size_t at_ = 0;
  bool ddl_ = false;
  bool for_rows_ = true;
  std::optional<Access> expected_;  // Set where the next name is a table's.
  std::vector<Level> levels_{1};
  std::multiset<std::string> ctes_;
  std::shared_ptr<std::set<std::string>> mentions_;
};

}  // namespace

void scan_references(const Statement& statement, Usage& usage) {
  ReferenceScanner(statement.words, usage).scan(statement.has_verb);
}

}  // namespace shoal::catalog
