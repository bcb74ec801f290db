#include "catalog/effects_usage.h"

namespace shoal::catalog {
namespace {

// Looks into brackets, subqueries and COALESCE, whose first item stands for all.
Operand operand_from(Phrase words, std::size_t at) {
  at = words.skip(at, {"(", "select", "coalesce", "-"});
  if (!words[at].is_name()) {
    return {.literal = words[at].is_string() || words[at].kind == Word::Kind::number};
  }
  QualifiedName name = words.take_name(at);
  if (words[at].is("(")) return {};
  return {std::move(name.schema), std::move(name.name)};
}

// Looks through casts, which PostgreSQL prints as (name)::type.
Operand operand_up_to(Phrase words, std::size_t last) {
  if (words[last - 1].is("::")) last -= 2;
  if (words[last].is(")")) --last;
  return operand_from(words, words[last - 1].is(".") ? last - 2 : last);
}

}  // namespace

Equalities find_equalities(Phrase words) {
  Equalities found;
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (words[at].is("using") && words[at + 1].is("(")) {
      for (std::size_t item = at + 2; words[item].is_name(); item += 2) {
        found.insert({words[item].text, {}});
        if (!words[item + 1].is(",")) break;
      }
    }
    const bool not_distinct =
        words[at].is("is") && words[at + 1].is("not") && words[at + 2].is("distinct");
    if (!not_distinct && !words[at].is_any({"=", "in"})) continue;
    const Operand left = operand_up_to(words, at - 1);
    const Operand right = operand_from(words, at + (not_distinct ? 4 : 1));
    found.insert({left.name, {left.qualifier, right}});
    found.insert({right.name, {right.qualifier, left}});
  }
  return found;
}

}  // namespace shoal::catalog
