#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "planner/id_text.h"
#include "planner/insert_route.h"
#include "planner/refusal.h"

namespace shoal::planner {
namespace {

using Cell = SplitInsert::Cell;
using Parts = SplitInsert::Parts;
using sql::ExprKind;
using sql::Overriding;

// Decides, for each item of INSERT ... VALUES, who computes it.
class InsertPlanner {
 public:
  InsertPlanner(const sql::Query& query, const Analysis& analysis, const Request& request)
      : query_(query),
        analysis_(analysis),
        names_(request.names),
        table_(*analysis.split_target),
        rows_(query.inputs.empty() ? no_items_ : query.inputs[0].rows) {}

  // False if PostgreSQL is certain to reject the statement.
  bool match_columns() {
    for (const std::string& name : query_.columns) {
      const auto found =
          std::ranges::find(table_.columns, names_.spelling(name), &catalog::Column::name);
      if (found == table_.columns.end()) return false;
      columns_.push_back(&*found);
    }
    for (std::size_t i = 0; query_.columns.empty() && i < rows_[0].size(); ++i) {
      if (i < table_.columns.size()) columns_.push_back(&table_.columns[i]);
    }
    return std::ranges::all_of(rows_, [this](const auto& row) { return is_valid(row); });
  }

  void fill(Parts& parts) {
    parts.width = columns_.size();
    add_omitted_columns();
    parts.slots.resize(columns_.size());
    parts.cells.resize(rows_.size() * columns_.size());
    parts.key_slots.resize(table_.key.size());
    parts.keys.assign(rows_.size() * table_.key.size(), Constant{});
    for (std::size_t slot = 0; slot < columns_.size(); ++slot) fill_slot(slot, parts);
    const bool evaluates = std::ranges::any_of(parts.slots, &SplitInsert::Slot::evaluated);
    choose_draws(parts);
    parts.evaluates_for_salt = evaluates_only_sub_key(parts);
    if (evaluates && std::ranges::any_of(analysis_.items, &ItemTraits::returns_set)) {
      throw unsupported("cannot generate keys or ids for a set-returning function in VALUES",
                        "List the rows one by one.");
    }
  }

 private:
  std::optional<Constant> constant(const sql::Expr& item) const {
    std::optional<Constant> value = to_constant(item, analysis_.exact_strings);
    if (value) analysis_.mark_if_repeated(*value);
    return value;
  }

  bool is_valid(const std::vector<sql::Expr>& row) const {
    if (sql::has_star(row)) {
      throw unsupported("cannot expand * in VALUES for a sharded table", "List the fields.");
    }
    if (row.size() != columns_.size()) return false;
    for (std::size_t i = 0; i < row.size(); ++i) {
      const bool reserved = columns_[i]->identity == 'a' && query_.overriding == Overriding::none;
      if (reserved && row[i].kind != ExprKind::default_value) return false;
    }
    return true;
  }

  // Without a column list, those in between are given as DEFAULT.
  void add_omitted_columns() {
    const std::size_t given = columns_.size();
    for (std::size_t i = 0; i < table_.columns.size(); ++i) {
      const catalog::Column& column = table_.columns[i];
      if (std::ranges::count(columns_, &column) > 0 || !evaluates_default(table_, column, names_))
        continue;
      while (query_.columns.empty() && columns_.size() < i) {
        columns_.push_back(&table_.columns[columns_.size()]);
      }
      columns_.push_back(&column);
    }
    if (given == 0 && columns_.empty()) columns_.push_back(table_.columns.data());
  }

  void fill_slot(std::size_t slot, Parts& parts) const {
    const catalog::Column& column = *columns_[slot];
    const bool has_default = evaluates_default(table_, column, names_);
    const bool ignored = column.identity != 0 && query_.overriding == Overriding::user_value;
    SplitInsert::Slot& place = parts.slots[slot];
    place.column = &column;
    place.key_place = table_.key_place(column.name);
    if (place.key_place) parts.key_slots[*place.key_place] = slot;
    if (slot >= parts.width && !query_.columns.empty()) {
      place.name_sql = names_.client_text(quote_name(column.name));
    }
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      Cell& cell = parts.cells[row * columns_.size() + slot];
      std::optional<Constant>* const key =
          place.key_place ? &parts.keys[row * table_.key.size() + *place.key_place] : nullptr;
      if (slot >= parts.width || ignored || rows_[row][slot].kind == ExprKind::default_value) {
        cell = has_default ? Cell::defaulted : Cell::copied;
      } else {
        const ItemTraits& traits = analysis_.items[row * parts.width + slot];
        if (key != nullptr) *key = constant(rows_[row][slot]);
        const bool computed = traits.needs_home || (key != nullptr && !*key);
        cell = computed ? Cell::computed : Cell::copied;
      }
      if (cell == Cell::copied) continue;
      place.evaluated = true;
      if (key != nullptr) key->reset();
      if (cell != Cell::defaulted || !place.default_sql.empty()) continue;
      place.default_sql = default_sql(table_, column, names_);
      parts.overrides_identity |= column.identity == 'a' || ignored;
    }
  }

  // The one sequence behind all that the home shard would compute for the slot.
  std::optional<catalog::IdSource> source_of(std::size_t slot, const Parts& parts) const {
    std::optional<catalog::IdSource> common;
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      const Cell cell = parts.cells[row * columns_.size() + slot];
      if (cell == Cell::copied) continue;
      auto source = cell == Cell::defaulted
                        ? id_source(table_, *columns_[slot], names_)
                        : id_source(table_, *columns_[slot], rows_[row][slot], names_);
      if (!source && cell == Cell::defaulted) source = part_source(table_, *columns_[slot]);
      if (!source || (common && common != source)) return std::nullopt;
      common = source;
    }
    return common;
  }

  // The router draws column by column, and before the home shard computes the rest. That must not
  // show, in the values or in lastval.
  void choose_draws(Parts& parts) const {
    const catalog::Effects& effects = analysis_.footprint.effects;
    if (effects.reads_sequence_state || (effects.recalls_ids && rows_.size() == 1)) return;
    std::vector<std::size_t> slots(columns_.size());
    std::iota(slots.begin(), slots.end(), 0);
    std::ranges::sort(slots, {}, [this](std::size_t slot) { return columns_[slot]; });
    std::vector<std::pair<std::size_t, catalog::IdSource>> chosen;
    for (const std::size_t slot : slots) {
      if (const auto source = source_of(slot, parts)) {
        for (const auto& [other, earlier] : chosen) {
          if (is_same_sequence(earlier, *source)) return;
        }
        chosen.emplace_back(slot, *source);
      } else if (uses_sequences(slot, parts)) {
        if (chosen.empty() || rows_.size() > 1) return;
        break;
      }
    }
    for (auto& [slot, source] : chosen) {
      parts.slots[slot].evaluated = false;
      parts.slots[slot].draw = parts.draws.size();
      parts.draws.push_back({std::move(source)});
      for (std::size_t i = slot; i < parts.cells.size(); i += columns_.size()) {
        if (parts.cells[i] != Cell::copied) parts.cells[i] = Cell::drawn;
      }
    }
  }

  bool evaluates_only_sub_key(const Parts& parts) const {
    const auto is_free = [](const SplitInsert::Slot& slot) {
      return !slot.evaluated || slot.key_place == 1U;
    };
    return !table_.salts.empty() && std::ranges::all_of(parts.slots, is_free) &&
           !default_needs_home(table_.columns[table_.key[1]], names_.catalog()) &&
           std::ranges::none_of(analysis_.items, &ItemTraits::needs_home);
  }

  bool uses_sequences(std::size_t slot, const Parts& parts) const {
    for (std::size_t row = 0; row < rows_.size(); ++row) {
      const Cell cell = parts.cells[row * columns_.size() + slot];
      if (cell == Cell::defaulted && columns_[slot]->uses_sequence) return true;
      if (cell != Cell::computed) continue;
      const sql::Span item = parts.source.items[row * parts.width + slot];
      if (mentions_sequences(parts.source.text.substr(item.begin, item.end - item.begin)))
        return true;
    }
    return false;
  }

  const sql::Query& query_;
  const Analysis& analysis_;
  const Names& names_;
  const catalog::Relation& table_;
  const std::vector<std::vector<sql::Expr>> no_items_{1};
  const std::vector<std::vector<sql::Expr>>& rows_;
  std::vector<const catalog::Column*> columns_;  // By slot.
};

// A trigger, which the catalog lists as a call, may skip a row.
bool may_skip_rows(const sql::Query& query, const catalog::Relation& table) {
  const auto skips = [](const sql::Branch& branch) {
    return branch.verb == sql::Verb::nothing || branch.condition;
  };
  const auto is_trigger = [&table](const std::string& code) {
    return code.ends_with("()") &&
           std::ranges::count(table.columns, code, &catalog::Column::default_sql) == 0;
  };
  return std::ranges::any_of(query.branches, skips) ||
         std::ranges::any_of(table.write_code, is_trigger);
}

// True if all that could leave errands is the check of the rows' ids.
bool watches_only_ids(const sql::Query& query, const Analysis& analysis) {
  const catalog::Relation& table = *analysis.split_target;
  const auto ids = std::ranges::count(table.global_indexes, catalog::GlobalIndex::Kind::id,
                                      &catalog::GlobalIndex::kind);
  return ids > 0 && ids == table.insert_watchers && !table.on_write.sends_errands &&
         !analysis.footprint.runs_user_code &&
         std::ranges::count(query.branches, sql::Verb::update, &sql::Branch::verb) == 0;
}

}  // namespace

bool needs_other_rows(const Analysis& insert) {
  const auto is_sharded = [](const TableUse& use) {
    return Resolved{use.relation}.is(catalog::Distribution::sharded);
  };
  return insert.footprint.home_only || !insert.obstacle.empty() ||
         std::ranges::count_if(insert.tables, is_sharded) > 1;
}

Action plan_insert(const sql::Query& query, Analysis& analysis, const Request& request) {
  InsertPlanner planner(query, analysis, request);
  if (!planner.match_columns()) return Routed{{home_route()}};

  const catalog::Relation& table = *analysis.split_target;
  Parts parts{locate_insert(query, request), &table,
              &request.names.catalog().keyspaces[table.keyspace], request.names.encodings()};
  planner.fill(parts);
  parts.checks_ids = !parts.draws.empty() && watches_only_ids(query, analysis);
  if (parts.checks_ids) analysis.footprint.effects.sends_errands = false;
  if (!query.outputs.empty()) {
    parts.order = may_skip_rows(query, table) ? Parts::Order::in_runs : Parts::Order::by_row;
  }

  return Insert{std::make_shared<SplitInsert>(std::move(parts))};
}

}  // namespace shoal::planner
