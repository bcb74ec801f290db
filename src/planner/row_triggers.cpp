#include "planner/row_triggers.h"

#include <algorithm>

#include "base/text.h"

namespace shoal::planner {
namespace {

// In lower case, without spaces or quotes.
std::string squeezed(std::string_view text) {
  std::string result = lowercase(text);
  std::erase_if(result, [](char c) { return c == ' ' || c == '"' || (c >= '\t' && c <= '\r'); });
  return result;
}

// The catalog lists a trigger as a call: schema.name().
bool triggers_contain(const std::vector<std::string>& phrases, const catalog::Relation& table,
                      const catalog::Catalog& catalog) {
  const auto has_phrase = [&](const std::string& body) {
    const std::string text = squeezed(body);
    return std::ranges::any_of(
        phrases, [&](const std::string& phrase) { return text.find(phrase) != std::string::npos; });
  };
  return std::ranges::any_of(table.write_code, [&](std::string_view code) {
    if (!code.ends_with("()")) return false;
    code.remove_suffix(2);
    code.remove_prefix(code.find('.') + 1);
    if (code.size() > 2 && code.front() == '"') code = code.substr(1, code.size() - 2);
    const catalog::Function* function = catalog.find_function(code);
    return function != nullptr && std::ranges::any_of(function->bodies, has_phrase);
  });
}

}  // namespace

bool triggers_assign_key(const catalog::Relation& table, const catalog::Catalog& catalog) {
  std::vector<std::string> phrases{"new:="};
  for (const std::size_t column : table.key) {
    const std::string key = "new." + squeezed(table.columns[column].name);
    phrases.insert(phrases.end(), {key + ":=", "into" + key});
    for (const char* before : {";", "begin", "then", "else", "loop"})
      phrases.push_back(before + key + "=");
  }
  return triggers_contain(phrases, table, catalog);
}

bool triggers_may_skip(sql::Verb verb, const catalog::Relation& table,
                       const catalog::Catalog& catalog) {
  std::vector<std::string> phrases{"returnnull"};
  if (verb != sql::Verb::update) phrases.emplace_back("returnnew");  // NULL for a deleted row.
  return verb != sql::Verb::select && triggers_contain(phrases, table, catalog);
}

}  // namespace shoal::planner
