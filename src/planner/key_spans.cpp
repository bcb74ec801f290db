#include "planner/key_spans.h"

#include <algorithm>

#include "types/locator.h"

namespace shoal::planner {
namespace {

using Spans = decltype(KeySpans::list);
using types::kPastAll;

// Lists of values in several columns multiply. Past this, later columns are not looked at.
constexpr std::size_t kMostSpans = 4096;

Spans every_key() {
  return {{"", {kPastAll}}};
}

bool is_one_value(const KeySpan& span) {
  return !span.low.empty() && span.high.size() == span.low.size() + 1 &&
         span.high.back() == kPastAll && span.high.starts_with(span.low);
}

// No value lies between the two, so `k > 19` stays out of a range that ends at 20.
std::string successor(std::string locator) {
  for (std::size_t at = locator.size(); at-- > 0;) {
    locator[at] = static_cast<char>(static_cast<unsigned char>(locator[at]) + 1);
    if (locator[at] != 0) break;
  }
  return locator;
}

Spans united(Spans spans) {
  std::ranges::sort(spans, {}, &KeySpan::low);
  Spans result;
  for (KeySpan& span : spans) {
    if (result.empty() || result.back().high < span.low) {
      result.push_back(std::move(span));
    } else if (result.back().high < span.high) {
      result.back().high = std::move(span.high);
    }
  }
  return result;
}

Spans common(const Spans& one, const Spans& other) {
  Spans result;
  for (auto a = one.begin(), b = other.begin(); a != one.end() && b != other.end();) {
    KeySpan both{std::max(a->low, b->low), std::min(a->high, b->high)};
    if (both.low < both.high) result.push_back(std::move(both));
    ++(a->high < b->high ? a : b);
  }
  return result;
}

// The values of one column that a term allows.
Spans allowed_by(TermId id, std::span<const Term> terms, const Hasher& reader) {
  const Term& term = terms[id];
  Spans spans;
  if (term.kind == Term::Kind::all_of) {
    spans = every_key();
    for (const TermId part : term.parts) spans = common(spans, allowed_by(part, terms, reader));
    return spans;
  }
  if (term.kind == Term::Kind::any_of) {
    for (const TermId part : term.parts)
      std::ranges::move(allowed_by(part, terms, reader), std::back_inserter(spans));
    return united(std::move(spans));
  }
  Estimates values;
  if ((term.kind != Term::Kind::values && term.kind != Term::Kind::bound) ||
      !reader.locate(term.values, values)) {
    return every_key();
  }
  for (auto& [low, high] : values) {
    if (term.kind == Term::Kind::values) {
      spans.push_back({std::move(low), std::move(high) + kPastAll});
    } else if (term.bound.is_upper) {
      spans.push_back(
          {std::string(types::kPastNull), term.bound.is_strict ? high : high + kPastAll});
    } else {
      spans.push_back({term.bound.is_strict ? successor(low) : low, {kPastAll}});
    }
  }
  return common(united(std::move(spans)), every_key());
}

}  // namespace

KeySpans spans_of(const KeyedTable& table, std::span<const Term> terms,
                  const types::Encodings& encodings, Values parameters) {
  KeySpans result;
  // Those of the spans that are one value in each column so far. The next column narrows them.
  boost::container::small_vector<std::string, 2> prefixes{""};
  for (std::size_t column = 0; column < table.keys.size(); ++column) {
    const std::optional<TermId>& term = table.keys[column];
    if (!term) break;
    const Hasher reader{table.relation->key_types[column], table.use, encodings, parameters};
    const Spans spans = allowed_by(*term, terms, reader);
    if (column > 0 && prefixes.size() * spans.size() > kMostSpans) break;
    for (const std::string& prefix : std::exchange(prefixes, {})) {
      for (const KeySpan& span : spans) {
        if (is_one_value(span)) {
          prefixes.push_back(prefix + span.low);
        } else {
          result.list.push_back({prefix + span.low, prefix + span.high});
        }
      }
    }
    if (!result.list.empty() || prefixes.size() != 1) continue;
    result.fixed_columns = column + 1;
    result.prefix = prefixes.front();
  }
  for (const std::string& prefix : prefixes) result.list.push_back({prefix, prefix + kPastAll});
  std::ranges::sort(result.list, {}, &KeySpan::low);
  return result;
}

}  // namespace shoal::planner
