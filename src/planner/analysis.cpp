#include "planner/analysis.h"

#include <algorithm>

#include "planner/analyzer.h"

namespace shoal::planner {
namespace {

constexpr std::size_t kShortList = 32;
constexpr std::size_t kMaxQuickTables = 32;

// Spreads "has few values" from constants, through indexes, to the columns of the rows found.
class IndexReach {
 public:
  explicit IndexReach(const Analysis& analysis)
      : analysis_(analysis),
        few_(analysis.facts.next_variable()),
        reached_(analysis.tables.size()) {}

  bool reaches_all() {
    constexpr std::size_t kMaxRounds = 4 * kMaxQuickTables;
    for (std::size_t round = 0; round < kMaxRounds; ++round) {
      const bool grew = mark_columns();
      if (!mark_tables() && !grew) break;
    }
    return std::ranges::find(reached_, false) == reached_.end();
  }

 private:
  bool is_short(TermId id) const {
    const Term& term = analysis_.facts.term(id);
    const auto short_part = [this](TermId part) { return is_short(part); };
    switch (term.kind) {
      case Term::Kind::values:
        return term.values.size() <= kShortList &&
               std::ranges::none_of(term.values, [](const Constant& value) {
                 return value.is_array || value.source == Constant::Source::null;
               });
      case Term::Kind::column:
        return few_[term.var];
      case Term::Kind::any_of:
        return term.parts.size() <= kShortList && std::ranges::all_of(term.parts, short_part);
      case Term::Kind::all_of:
        return std::ranges::any_of(term.parts, short_part);
      default:
        return false;
    }
  }

  bool mark_columns() {
    bool grew = false;
    for (Var var = 0; var < few_.size(); ++var) {
      const Variable& variable = analysis_.facts[var];
      if (few_[var]) continue;
      few_[var] = (variable.table && reached_[*variable.table]) ||
                  std::ranges::any_of(variable.terms, [this](TermId id) { return is_short(id); });
      grew |= few_[var];
    }
    return grew;
  }

  bool mark_tables() {
    bool grew = false;
    for (std::size_t i = 0; i < reached_.size(); ++i) {
      const TableUse& table = analysis_.tables[i];
      if (reached_[i] || table.relation == nullptr) continue;
      reached_[i] = table.inserted ||
                    std::ranges::any_of(table.relation->indexes, [&](const catalog::Index& index) {
                      return !index.columns.empty() && few_[table.first_column + index.columns[0]];
                    });
      grew |= reached_[i];
    }
    return grew;
  }

  const Analysis& analysis_;
  std::vector<bool> few_;
  std::vector<bool> reached_;
};

}  // namespace

bool has_exact_strings(std::string_view text, const Names& names) {
  const types::Encodings& encodings = names.encodings();
  if (encodings.client == "UTF8" && encodings.server == "UTF8") return true;
  return !types::embeds_ascii(encodings.client) && text.find('\\') == std::string_view::npos &&
         text.find("&'") == std::string_view::npos;
}

Analysis analyze(const sql::Query& query, std::string_view text, const Names& names,
                 AnalysisOptions options) {
  Analysis analysis;
  analysis.exact_strings = has_exact_strings(text, names);
  analysis.footprint.reads_ids_ahead = options.reads_ids_ahead;
  Analyzer(names, options, analysis).statement(query);
  return analysis;
}

bool reaches_by_index(const Analysis& analysis) {
  return analysis.tables.size() <= kMaxQuickTables && IndexReach(analysis).reaches_all();
}

std::shared_ptr<const Route> destination_of(const Analysis& analysis, const Names& names) {
  if (analysis.key_assignments.empty() || !names.has_several_shards()) return nullptr;
  KeyRoute::Parts parts{names.context().catalog, names.encodings()};
  for (const Analysis::Assignment& assignment : analysis.key_assignments) {
    parts.tables.push_back(
        {assignment.table, types::KeyUse::store, {static_cast<TermId>(parts.terms.size())}});
    parts.terms.push_back({.values = {assignment.value}});
    analysis.mark_if_repeated(parts.terms.back().values[0]);
  }
  return std::make_shared<KeyRoute>(std::move(parts));
}

void Analysis::mark_if_repeated(Constant& constant) const {
  const auto uses = parameter_uses.find(constant.parameter);
  constant.is_repeated = uses != parameter_uses.end() && uses->second > 1;
}

std::vector<Term> Analysis::take_terms_of(Facts& resolved) const {
  std::vector<Term> terms = resolved.take_terms();
  for (Term& term : terms) {
    for (Constant& value : term.values) mark_if_repeated(value);
  }
  return terms;
}

KeyedTable keys_of(const TableUse& table, Facts& facts) {
  KeyedTable keyed{table.relation, table.inserted ? types::KeyUse::store : types::KeyUse::compare};
  for (std::size_t place = 0; place < table.relation->key.size(); ++place)
    keyed.keys.push_back(facts.resolve(table.key(place)));
  keyed.is_listed = keyed.keys[0] && facts.is_listed(*keyed.keys[0]);
  return keyed;
}

KeyRoute::Parts route_parts(Analysis& analysis, const Names& names) {
  KeyRoute::Parts parts{names.context().catalog, names.encodings()};
  const auto own_rows =
      std::ranges::find_if(analysis.tables.rbegin(), analysis.tables.rend(), &TableUse::inserted);
  for (const TableUse& table : analysis.tables) {
    if (!Resolved{table.relation}.is(catalog::Distribution::sharded)) continue;
    if (analysis.split_target != nullptr && &table == &*own_rows) continue;
    parts.tables.push_back(keys_of(table, analysis.facts));
  }
  parts.terms = analysis.take_terms_of(analysis.facts);
  parts.includes_home = analysis.footprint.home_only.has_value();
  return parts;
}

}  // namespace shoal::planner
