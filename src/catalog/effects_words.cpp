#include "catalog/effects_words.h"

#include "base/text.h"

namespace shoal::catalog {
namespace {

using Kind = Word::Kind;

constexpr std::size_t kMaxNameBytes = 63;

bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || (c & 0x80) != 0;
}

bool is_letter_or_digit(char c) {
  return is_letter(c) || (c >= '0' && c <= '9');
}

// Cut short as PostgreSQL does it, between UTF-8 characters.
std::string clipped(std::string name) {
  std::size_t size = std::min(name.size(), kMaxNameBytes);
  while (size > 0 && (name[size] & 0xC0) == 0x80) --size;
  name.resize(size);
  return name;
}

class WordReader {
 public:
  explicit WordReader(std::string_view code) : rest_(code) {}

  std::vector<Word> read_code() && {
    while (!rest_.empty()) read_next();
    return std::move(words_);
  }

  std::vector<Word> read_anything() && {
    while (!rest_.empty()) {
      if (is_letter(rest_[0])) {
        // The language's own quotes hide whether SQL would fold the name.
        const std::string_view name = take(span_of(0, is_letter_or_digit));
        if (lowercase(name) != name) add(Kind::quoted, std::string(name));
        add(Kind::bare, lowercase(name));
      } else if (take(1) == "(") {
        add(Kind::symbol, "(");
      }
    }
    return std::move(words_);
  }

 private:
  void add(Kind kind, std::string text) { words_.push_back({kind, std::move(text)}); }

  std::string_view take(std::size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  // Where the run of characters that starts at `from` ends.
  std::size_t span_of(std::size_t from, bool (*belongs)(char)) const {
    while (from < rest_.size() && belongs(rest_[from])) ++from;
    return from;
  }

  void read_next() {
    const char c = rest_[0];
    if (static_cast<unsigned char>(c) <= ' ') {
      take(1);
    } else if (rest_.starts_with("--")) {
      take(rest_.find_first_of("\r\n"));
    } else if (rest_.starts_with("/*")) {
      skip_comment();
    } else if (rest_.starts_with("e'") || rest_.starts_with("E'")) {
      take(1);
      add(Kind::string, take_quoted(true));
    } else if (c == '\'') {
      add(Kind::string, take_quoted(false));
    } else if (c == '"') {
      add(Kind::quoted, clipped(take_quoted(false)));
    } else if (c == '$') {
      read_dollar();
    } else if (is_letter_or_digit(c)) {
      const auto size =
          span_of(0, [](char next) { return is_letter_or_digit(next) || next == '$'; });
      add(is_letter(c) ? Kind::bare : Kind::other, clipped(lowercase(take(size))));
    } else {
      read_symbols();
    }
  }

  void skip_comment() {
    std::size_t depth = 0;
    do {
      const bool opens = rest_.starts_with("/*");
      const bool closes = rest_.starts_with("*/");
      depth = depth + opens - closes;
      take(opens || closes ? 2 : 1);
    } while (depth > 0 && !rest_.empty());
  }

  std::string take_quoted(bool backslashes) {
    const std::string_view quote = take(1);
    std::string text;
    while (!rest_.empty()) {
      std::string_view next = take(1);
      if (next == quote) {
        if (!rest_.starts_with(quote)) break;
        take(1);
      } else if (backslashes && next == "\\") {
        next = take(1);
        if (next == "n" || next == "r" || next == "t") next = next == "t" ? "\t" : "\n";
      }
      text += next;
    }
    return text;
  }

  void read_dollar() {
    const std::size_t size = span_of(1, is_letter_or_digit);
    if (!rest_.substr(size).starts_with('$')) return add(Kind::other, std::string(take(size)));
    const std::string_view tag = take(size + 1);
    add(Kind::string, std::string(take(rest_.find(tag))));
    take(tag.size());
  }

  void read_symbols() {
    constexpr std::string_view kOperator = "+-*/<>=~!@#%^&|`?";
    std::size_t size = 0;
    while (size < rest_.size() && kOperator.find(rest_[size]) != kOperator.npos &&
           rest_.substr(size, 2) != "--" && rest_.substr(size, 2) != "/*") {
      ++size;
    }
    if (size == 0) size = rest_.starts_with("::") || rest_.starts_with(":=") ? 2 : 1;
    const std::string_view run = take(size);
    // In `a=-1` the sign is an operator of its own.
    const bool standard = run.find_first_of("~!@#%^&|`?") == run.npos;
    if (standard) size = std::max<std::size_t>(run.find_last_not_of("+-") + 1, 1);
    add(Kind::symbol, run == "!=" ? "<>" : std::string(run.substr(0, size)));
    for (const char sign : run.substr(size)) add(Kind::symbol, {sign});
  }

  std::string_view rest_;
  std::vector<Word> words_;
};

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
  return WordReader(code).read_code();
}

std::vector<Word> split_all_words(std::string_view code) {
  return WordReader(code).read_anything();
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
