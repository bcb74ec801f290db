#pragma once

#include <boost/container/small_vector.hpp>
#include <span>
#include <string>

#include "planner/route.h"

// The stretches of a range keyspace that a statement needs.
namespace shoal::planner {

// Locators from `low`, and before `high`.
struct KeySpan {
  std::string low;
  std::string high;
};

struct KeySpans {
  boost::container::small_vector<KeySpan, 2> list;  // Ascending, and apart.
  // The key's first columns that can have only one value, and their locator.
  std::size_t fixed_columns = 0;
  std::string prefix;
};

KeySpans spans_of(const KeyedTable& table, std::span<const Term> terms,
                  const types::Encodings& encodings, Values parameters);

}  // namespace shoal::planner
