#include "catalog/body.h"

#include "base/error.h"
#include "catalog/effects_words.h"
#include "sql/parser.h"

namespace shoal::catalog {
namespace {

using Targets = std::vector<Step::Target>;

Phrase part_of(Phrase words, std::size_t begin, std::size_t end = SIZE_MAX) {
  end = std::min(end, words.size());
  return begin < end ? Phrase(words.data() + begin, end - begin) : Phrase();
}

std::string source_of(Phrase words) {
  return words.empty() ? "" : std::string(words.front().source.begin(), words.back().source.end());
}

// The first of `keywords` outside brackets, or the end.
std::size_t find_outermost(Phrase words, std::initializer_list<std::string_view> keywords,
                           std::size_t at = 0) {
  for (int depth = 0; at < words.size(); ++at) {
    if (depth == 0 && words[at].is_any(keywords) && !words[at - 1].is(".")) break;
    depth += words[at].is_any({"(", "["}) ? 1 : words[at].is_any({")", "]"}) ? -1 : 0;
  }
  return at;
}

std::string variable_of(const Word& word) {
  return word.is_name() ? word.text : std::string(word.source);
}

Targets every_name(Phrase words) {
  Targets targets;
  for (const Word& word : words) {
    if (!word.is_string() && word.kind != Word::Kind::symbol)
      targets.push_back({variable_of(word)});
  }
  return targets;
}

// Reads a list of variables and fields, and moves `at` past it.
Targets take_targets(Phrase words, std::size_t& at) {
  Targets targets;
  for (;; ++at) {
    Step::Target& target = targets.emplace_back(Step::Target{variable_of(words[at++])});
    for (; words[at].is("."); at += 2) {
      if (!target.field.empty()) target.variable = target.field;  // It was a block's label.
      target.field = words[at + 1].text;
    }
    if (!words[at].is(",")) return targets;
  }
}

class BodyReader {
 public:
  BodyReader(const Catalog& catalog, Body& body) : catalog_(catalog), body_(body) {}

  void read_sql(Phrase words) {
    if (words[0].is("end")) return;
    const std::string text =
        words[0].is("return") ? "SELECT " + source_of(part_of(words, 1)) : source_of(words);
    if (!body_.steps.empty()) body_.steps.back().targets.clear();
    add(text, {{std::string(kReturned)}});
  }

  void read_procedural(const Statement& statement) {
    const Phrase words = statement.words;
    if (words[1].is_any({":=", "=", ".", "["}) && !words[0].is_any({"select", "perform"})) {
      read_assignment(words);
    } else if (!statement.has_verb) {
      read_declaration(words);
    } else if (words[0].is_any({"if", "elsif", "elseif", "while"})) {
      add("SELECT WHERE " + source_of(part_of(words, 1)), {}, part_of(words, 1));
    } else if (words[0].is_any({"exit", "continue"})) {
      add_expression(part_of(words, find_outermost(words, {"when"}) + 1), {});
    } else if (words[0].is_any({"raise", "assert", "case", "when"})) {
      read_list(words);
    } else if (words[0].is("return")) {
      read_return(words);
    } else if (words[0].is_any({"for", "foreach"})) {
      read_loop(words);
    } else if (words[0].is("open") && find_outermost(words, {"for"}) < words.size()) {
      add_query(part_of(words, find_outermost(words, {"for"}) + 1), {});
    } else if (words[0].is_any({"fetch", "get"})) {
      add_unknown(words, every_name(words));
    } else if (!words[0].is("end")) {
      add_query(words, {});
    }
  }

 private:
  void read_assignment(Phrase words) {
    std::size_t at = 0;
    Targets targets = take_targets(words, at);
    if (words[at].is("[")) return add_unknown(words, std::move(targets));
    add_expression(part_of(words, at + 1), std::move(targets));
  }

  void read_declaration(Phrase words) {
    const std::string& name = words[0].text;
    if (words[1].is("alias")) {
      body_.aliases[name] = variable_of(words.back());
      return;
    }
    if (words[words.skip(1, {"no", "scroll"})].is("cursor")) {
      const std::size_t query = find_outermost(words, {"for", "is"});
      add_unknown({}, every_name(part_of(words, 0, query)));
      return add_query(part_of(words, query + 1), {});
    }
    if (words[1].is("record")) body_.records.insert(name);
    const std::size_t value = find_outermost(words, {":=", "=", "default"}) + 1;
    if (value >= words.size()) return add("SELECT NULL", {{name}});
    add_expression(part_of(words, value), {{name}});
  }

  // Statements that are a list of expressions, with keywords between them.
  void read_list(Phrase words) {
    body_.catches_refusals |=
        words[0].is("when") &&
        (words.contains("others") || words.contains("feature_not_supported") ||
         source_of(words).find("0A000") != std::string::npos);
    const std::size_t first =
        words.skip(1, {"debug", "log", "info", "notice", "warning", "exception", "using"});
    const std::size_t more = find_outermost(words, {words[0].is("case") ? "when" : "using"}, first);
    std::string list = source_of(part_of(words, first, more));
    if (more < words.size())
      list += (list.empty() ? "" : ", ") + source_of(part_of(words, more + 1));
    add("SELECT " + list, {});
    if (words[0].is("raise"))
      body_.steps.back().effects.writes = true;  // It shows, as a write does.
  }

  void read_return(Phrase words) {
    const Targets result{{std::string(kReturned)}};
    if (words[1].is("query")) return add_query(part_of(words, 2), result);
    add_expression(part_of(words, words.skip(1, {"next"})), result);
  }

  void read_loop(Phrase words) {
    std::size_t at = 1;
    Targets targets = take_targets(words, at);
    const Phrase rows = part_of(words, at + 1);
    if (words[0].is("for") &&
        rows[rows.skip(0, {"("})].is_any(
            {"select", "with", "values", "table", "insert", "update", "delete", "execute"})) {
      return add_query(rows, std::move(targets));
    }
    add_unknown(words, std::move(targets));
  }

  void add_expression(Phrase words, Targets targets) {
    add("SELECT " + source_of(words), std::move(targets));
  }

  // Takes INTO and its targets out of the text.
  void add_query(Phrase words, Targets targets) {
    std::size_t into = find_outermost(words, {"into"});
    while (into < words.size() && words[into - 1].is_any({"insert", "merge"})) {
      into = find_outermost(words, {"into"}, into + 1);
    }
    std::size_t rest = words.skip(into + 1, {"strict"});
    if (into < words.size()) targets = take_targets(words, rest);
    const bool selects = words[0].is_any({"perform", "execute"});
    std::string text = selects ? "SELECT" : "";
    const auto append = [&](std::size_t begin, std::size_t end) {
      const std::size_t list =
          words[0].is("execute") ? find_outermost(words, {"using"}, begin) : end;
      text += " " + source_of(part_of(words, begin, std::min(list, end)));
      if (list < end) text += ", " + source_of(part_of(words, list + 1, end));
    };
    append(selects ? 1 : 0, into);
    append(rest, words.size());
    if (words[0].is("execute")) return add_execute(text, std::move(targets));
    add(text, std::move(targets));
  }

  void add_execute(const std::string& operands, Targets targets) {
    std::optional<sql::Query> executed = parse_code(operands);
    std::vector<const sql::Expr*> parameters;
    std::optional<std::string> text;
    if (executed && !executed->outputs.empty()) {
      for (const sql::Target& given : std::span(executed->outputs).subspan(1))
        parameters.push_back(&given.value);
      text = spell_out(executed->outputs[0].value, parameters);
    }
    add(text.value_or(""), std::move(targets));
    Step& step = body_.steps.back();
    const bool hides_names = step.text.find(kAnyName) != std::string::npos;
    const bool is_notify = Phrase(split_words(step.text))[0].is("notify");
    step.effects.dynamic_sql |= !text || (hides_names && !is_notify);
    step.executed = std::move(executed);
    step.parameters = std::move(parameters);
  }

  // A condition may be a query without its SELECT: `otherwise` is then that.
  void add(const std::string& text, Targets targets, Phrase otherwise = {}) {
    std::optional<sql::Query> query = parse_code(text);
    if (!query && !otherwise.empty()) return add_expression(otherwise, std::move(targets));
    body_.steps.push_back({std::move(query), std::move(targets), text, effects_of(text)});
  }

  void add_unknown(Phrase words, Targets targets) {
    const std::string text = source_of(words);
    body_.steps.push_back({std::nullopt, std::move(targets), text, effects_of(text)});
  }

  Effects effects_of(const std::string& text) const {
    return effects_of_code("BEGIN " + text + "\n; END", catalog_);
  }

  const Catalog& catalog_;
  Body& body_;
};

}  // namespace

std::optional<sql::Query> parse_code(std::string_view text) {
  std::optional<sql::Statement> statement;
  try {
    statement = sql::parse(text, {});
  } catch (const Error&) {
    return std::nullopt;
  }
  if (!statement) return std::nullopt;
  if (auto* call = std::get_if<sql::CallProcedure>(&statement->body)) return std::move(call->query);
  if (auto* query = std::get_if<sql::Query>(&statement->body)) return std::move(*query);
  return std::nullopt;
}

Body read_body(const Routine& routine, const Catalog& catalog) {
  Body body{.procedural = routine.language == Routine::Language::plpgsql};
  const std::vector<Word> words = split_words(routine.code.at(0));
  body.prefers_variables = Phrase(words).contains("use_variable");
  BodyReader reader(catalog, body);
  for (const Statement& statement : group_statements(words)) {
    if (body.procedural) {
      reader.read_procedural(statement);
    } else {
      reader.read_sql(statement.words);
    }
  }
  return body;
}

}  // namespace shoal::catalog
