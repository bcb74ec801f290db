#pragma once

#include <span>
#include <string>
#include <string_view>

#include "catalog/catalog.h"

// SQL with which a server works out where a row belongs.
namespace shoal::planner {

// Wider than the column, so that the INSERT itself reports a value that does not fit.
std::string_view key_cast(const types::KeyType& key);
// What follows that cast, to give the key as it will be stored.
std::string storing_cast(const types::KeyType& key);

// Stands around the value of one of a key's columns.
struct Wrapping {
  std::string before;
  std::string after;
};

// Gives one column's hash.
Wrapping hash_wrapping(const types::KeyType& key);

// With the columns' values in these, one after another, a key gives its hash as a bigint, or in a
// range keyspace its locator. Either way the result's binary form is the locator.
Wrapping locator_wrapping(const catalog::Relation& table, const placement::Keyspace& keyspace,
                          std::size_t place);
std::string locator_sql(const catalog::Relation& table, const placement::Keyspace& keyspace,
                        std::span<const std::string> values);

}  // namespace shoal::planner
