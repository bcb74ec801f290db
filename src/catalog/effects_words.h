#pragma once

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

// Cuts the text of SQL and PL/pgSQL into words and statements. Nothing is rejected: the text may be
// a fragment of SQL, or hold format()'s placeholders.
namespace shoal::catalog {

struct Word {
  enum class Kind { bare, quoted, string, number, symbol, other };
  Kind kind = Kind::other;
  std::string text;  // Without quotes. Bare words are in lower case.
  std::string_view source;

  bool is_name() const { return kind == Kind::bare || kind == Kind::quoted; }
  bool is_string() const { return kind == Kind::string; }
  // True for the keyword or symbol `spelling`.
  bool is(std::string_view spelling) const {
    return (kind == Kind::bare || kind == Kind::symbol) && text == spelling;
  }
  bool is_any(std::initializer_list<std::string_view> spellings) const {
    return std::ranges::any_of(spellings, [this](std::string_view one) { return is(one); });
  }
};

struct QualifiedName {
  std::string schema;  // Empty if not given.
  std::string name;
};

// A run of words that can be read past either end.
class Phrase : public std::span<const Word> {
 public:
  using span::span;

  const Word& operator[](std::size_t at) const;
  bool contains(std::string_view spelling) const;
  // The first position from `at` on that holds none of `spellings`.
  std::size_t skip(std::size_t at, std::initializer_list<std::string_view> spellings) const;
  // Reads a dotted name, and moves `at` past it.
  QualifiedName take_name(std::size_t& at) const;
};

std::vector<Word> split_words(std::string_view code);

// Every run of letters in `code`, inside strings and comments too, and the brackets that open.
std::vector<Word> split_all_words(std::string_view code);

struct Statement {
  Phrase words;
  bool has_verb = true;  // False for declarations and assignments, which begin with a variable.
};

// PL/pgSQL's conditions and loop headers are statements of their own.
std::vector<Statement> group_statements(Phrase words);

}  // namespace shoal::catalog
