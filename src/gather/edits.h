#pragma once

#include <map>

#include "gather/template.h"
#include "sql/tokens.h"

namespace shoal::gather {

// Changes to a statement's text. Those that lie inside an earlier replacement are left out.
class Edits {
 public:
  void replace(sql::Range range, Template text);
  void add_after(sql::Range range, std::string_view text) { suffixes_[range.end] += text; }
  // Puts text around the replacement that begins at this token.
  void surround(std::size_t token, std::string before, const Template& after);
  void merge(Edits other);

  bool covers(std::size_t token) const;
  Template apply(std::string_view text, const sql::Tokens& tokens, sql::Range range) const;
  // Forgets the changes inside `range`.
  void clear(sql::Range range);

 private:
  struct Replacement {
    std::size_t end;
    Template text;
  };

  std::map<std::size_t, Replacement> replacements_;  // By first token. They do not overlap.
  std::map<std::size_t, std::string> suffixes_;      // By the token that they go before.
};

}  // namespace shoal::gather
