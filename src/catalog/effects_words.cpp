#include "catalog/effects_words.h"

#include "base/text.h"
#include "sql/lexer.h"

namespace shoal::catalog {
namespace {

using Kind = Word::Kind;

constexpr std::size_t kMaxNameBytes = 63;

// Cut short as PostgreSQL does it, between UTF-8 characters.
std::string clipped(std::string name) {
  std::size_t size = std::min(name.size(), kMaxNameBytes);
  while (size > 0 && (name[size] & 0xC0) == 0x80) --size;
  name.resize(size);
  return name;
}

// The value of a string or a quoted name. Of backslash escapes, only those of spaces are decoded.
std::string unquoted(std::string_view token) {
  if (token[0] == '$') {
    const std::size_t tag = token.find('$', 1) + 1;
    return std::string(token.substr(tag, token.size() - 2 * tag));
  }
  const char quote = token.back();
  const bool escapes = token[0] == 'e' || token[0] == 'E';
  std::string text;
  for (std::size_t at = token.find(quote) + 1; at + 1 < token.size(); ++at) {
    if (token[at] == quote) {
      if (token[at + 1] == quote) text += quote;
      at = token.find(quote, at + 1);  // Its double, or where the string goes on.
    } else if (escapes && token[at] == '\\') {
      const char c = token[++at];
      text += c == 'n' || c == 'r' ? '\n' : c == 't' ? '\t' : c;
    } else {
      text += token[at];
    }
  }
  return text;
}

Word to_word(const sql::Token& token) {
  switch (token.kind) {
    case sql::TokenKind::word:
      return {Kind::bare, clipped(lowercase(token.text))};
    case sql::TokenKind::quoted_name:
      return {Kind::quoted, clipped(unquoted(token.text))};
    case sql::TokenKind::string:
    case sql::TokenKind::special_string:
      return {Kind::string, unquoted(token.text)};
    case sql::TokenKind::number:
      return {Kind::number};
    default:
      return {};
  }
}

// True if `next` is one more character of the symbol `run`.
bool continues(const sql::Token& run, const sql::Token& next) {
  constexpr std::string_view kOperator = "+-*/<>=~!@#%^&|`?";
  if (next.kind != sql::TokenKind::symbol || next.begin != run.end()) return false;
  if (run.text == ":") return next.is(':') || next.is('=');
  return kOperator.find(run.text[0]) != kOperator.npos &&
         kOperator.find(next.text[0]) != kOperator.npos;
}

void add_symbols(std::string_view run, std::vector<Word>& words) {
  // In `a=-1` the sign is an operator of its own.
  const bool standard = run.find_first_of("~!@#%^&|`?") == run.npos;
  const std::size_t size =
      standard ? std::max<std::size_t>(run.find_last_not_of("+-") + 1, 1) : run.size();
  words.push_back(
      {Kind::symbol, run == "!=" ? "<>" : std::string(run.substr(0, size)), run.substr(0, size)});
  for (const char& sign : run.substr(size)) words.push_back({Kind::symbol, {sign}, {&sign, 1}});
}

// Where the statement that begins at `start` ends.
std::size_t statement_end(Phrase words, std::size_t start) {
  const bool condition = words[start].is_any({"if", "elsif", "elseif", "when", "case"});
  const bool loop = words[start].is_any({"for", "foreach", "while"});
  int cases = 0;  // CASE expressions, whose THEN begins no statement.
  std::size_t at = start + 1;
  for (; at < words.size() && !words[at].is(";"); ++at) {
    if (words[at - 1].is(".")) continue;
    if (words[at].is("case")) ++cases;
    if (words[at].is("end") && cases > 0) --cases;
    if ((condition && cases == 0 && words[at].is("then")) || (loop && words[at].is("loop"))) break;
  }
  return at;
}

}  // namespace

const Word& Phrase::operator[](std::size_t at) const {
  static const Word none;
  return at < size() ? data()[at] : none;
}

bool Phrase::contains(std::string_view spelling) const {
  return std::any_of(begin(), end(), [spelling](const Word& word) { return word.is(spelling); });
}

std::size_t Phrase::skip(std::size_t at, std::initializer_list<std::string_view> spellings) const {
  while ((*this)[at].is_any(spellings)) ++at;
  return at;
}

QualifiedName Phrase::take_name(std::size_t& at) const {
  const Phrase& words = *this;
  QualifiedName result{"", words[at++].text};
  for (; words[at].is(".") && words[at + 1].is_name(); at += 2) {
    result = {std::move(result.name), words[at + 1].text};
  }
  return result;
}

std::vector<Word> split_words(std::string_view code) {
  std::vector<Word> words;
  sql::Lexer lexer(code);
  for (sql::Token token = lexer.next(); token.kind != sql::TokenKind::end;) {
    sql::Token next = lexer.next();
    if (token.kind == sql::TokenKind::symbol) {
      for (; continues(token, next); next = lexer.next()) {
        token.text = code.substr(token.begin, token.text.size() + 1);
      }
      add_symbols(token.text, words);
    } else {
      words.emplace_back(to_word(token)).source = token.text;
    }
    token = next;
  }
  return words;
}

std::vector<Word> split_all_words(std::string_view code) {
  std::vector<Word> words;
  while (!code.empty()) {
    const std::string name(code.begin(), std::ranges::find_if_not(code, sql::is_word_character));
    // The language's own quotes hide whether SQL would fold the name.
    if (lowercase(name) != name) words.push_back({Kind::quoted, name});
    if (!name.empty()) words.push_back({Kind::bare, lowercase(name)});
    if (code[0] == '(') words.push_back({Kind::symbol, "("});
    code.remove_prefix(std::max<std::size_t>(name.size(), 1));
  }
  return words;
}

std::vector<Statement> group_statements(Phrase words) {
  const bool procedural = words.contains("begin");
  bool declaring = false;
  std::vector<Statement> statements;
  for (std::size_t at = 0; at < words.size();) {
    const Word& word = words[at];
    if (word.is_any({"<<", "#"})) {
      at += 3;  // A label, or a compiler option.
    } else if (word.is("begin") || (procedural && word.is("declare"))) {
      declaring = word.is("declare");
      at = words.skip(at + 1, {"atomic"});
    } else if (word.is_any({";", "else", "loop", "exception"})) {
      ++at;
    } else {
      const std::size_t end = statement_end(words, at);
      const bool assigns = words[at + 1].is_any({":=", "=", ".", "["});
      statements.push_back({Phrase(words.data() + at, end - at), !declaring && !assigns});
      at = end + 1;
    }
  }
  return statements;
}

}  // namespace shoal::catalog
