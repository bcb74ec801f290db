#include "catalog/effects_usage.h"

#include <utility>

namespace shoal::catalog {
namespace {

// How deep SQL inside strings inside SQL is followed.
constexpr int kMaxQuoting = 6;

void scan_words(Phrase words, int depth, Usage& usage);

void scan_quoted(std::string_view code, int depth, Usage& usage) {
  if (depth == kMaxQuoting) {
    usage.effects.dynamic_sql = true;
    return;
  }
  const std::vector<Word> words = split_words(code);
  scan_words(words, depth + 1, usage);
}

// The setting that SET or RESET names, or empty if there are several or the text does not show it.
std::string setting_name(Phrase words) {
  constexpr std::pair<std::string_view, const char*> kOwnSyntax[] = {
      {"time", "timezone"},      {"authorization", "session_authorization"},
      {"schema", "search_path"}, {"names", "client_encoding"},
      {"xml", "xmloption"},      {"all", ""},
      {"transaction", ""},       {"characteristics", ""}};
  std::size_t at = 1;
  while (words[at].is_any({"local", "session"}) && !words[at + 1].is(".")) ++at;
  for (const auto& [keyword, name] : kOwnSyntax) {
    if (words[at].is(keyword) && !words[at + 1].is(".")) return name;
  }
  if (words[at].is("role") && !words[at + 1].is(".")) return "role";
  std::string name;
  for (; words[at].is_name(); at += 2) {
    name += words[at].text;
    if (at + 1 == words.size() || words[at + 1].is_any({"=", "to", "from"})) return name;
    if (!words[at + 1].is(".")) break;
    name += '.';
  }
  return "";
}

bool is_temporary(const Word& word) {
  return word.is_any({"temp", "temporary", "pg_temp"});
}

void use_session_state(Effects& effects) {
  effects.holds_state = effects.needs_home = true;
}

void scan_create(Phrase words, Usage& usage) {
  const std::size_t kind = words.skip(1, {"or", "replace", "global", "local", "unique"});
  const std::size_t name = words.skip(kind + 1, {"if", "not", "exists"});
  if (is_temporary(words[kind]) || words[name].is("pg_temp"))
    return use_session_state(usage.effects);
  if (words[kind].is_any({"index", "trigger"})) {
    for (std::size_t at = kind; at < words.size(); ++at) {
      if (!words[at].is("on")) continue;
      at = words.skip(at + 1, {"only"});
      if (!words[at].is_name()) break;
      return usage.altered.push_back(words.take_name(at));
    }
  }
  usage.effects.changes_schema = true;
}

void scan_alter_or_drop(Phrase words, Usage& usage) {
  const bool relation = words[1].is_any({"table", "view", "sequence", "index"});
  std::size_t at = 1;
  do {
    at = words.skip(at + 1, {"if", "exists", "only"});
    if (!relation || !words[at].is_name()) {
      usage.effects.changes_schema = true;
      return;
    }
    usage.altered.push_back(words.take_name(at));
  } while (words[at].is(","));
}

bool is_ddl(Phrase words) {
  return words.size() > 1 && (words[0].is_any({"create", "alter", "drop", "grant", "revoke"}) ||
                              (words[0].is_any({"comment", "security", "reassign", "import"}) &&
                               words[1].is_any({"on", "label", "owned", "foreign"})));
}

void scan_ddl(Phrase words, Usage& usage) {
  usage.effects.writes = true;
  if (words[0].is("create")) {
    scan_create(words, usage);
  } else if (words[0].is_any({"alter", "drop"})) {
    scan_alter_or_drop(words, usage);
  } else {
    usage.effects.changes_schema = true;
  }
}

// Outside PL/pgSQL, SELECT INTO creates a table.
void scan_select_into(Phrase words, Effects& effects) {
  for (std::size_t at = 1; at < words.size(); ++at) {
    if (!words[at].is("into")) continue;
    effects.writes = true;
    if (is_temporary(words[words.skip(at + 1, {"global", "local"})]))
      return use_session_state(effects);
    effects.changes_schema = true;
    return;
  }
}

void scan_command(Phrase words, int depth, Usage& usage) {
  Effects& effects = usage.effects;
  const Word& verb = words[0];
  if (is_ddl(words)) {
    scan_ddl(words, usage);
  } else if (verb.is_any({"set", "reset"}) && words.size() > 1) {
    effects.unshareable = true;
    if (!words[1].is("constraints")) effects.add_setting(setting_name(words));
  } else if (verb.is_any({"listen", "unlisten", "prepare", "deallocate", "discard", "load"}) ||
             (verb.is("declare") && words.contains("hold"))) {
    use_session_state(effects);
  } else if (verb.is_any({"notify", "lock", "truncate", "refresh", "analyze", "analyse", "cluster",
                          "reindex"}) ||
             (verb.is("copy") && !words.contains("to"))) {
    effects.writes = true;
    effects.notifies |= verb.is("notify");
  } else if (verb.is_any({"commit", "rollback", "open", "declare", "fetch", "move", "close"})) {
    effects.unshareable = true;
  } else if (verb.is("do")) {
    for (const Word& word : words) {
      if (word.is_string()) scan_quoted(word.text, depth, usage);
    }
  }
}

// Follows the statement's EXECUTE. Returns true if the SQL is put together at run time.
bool scan_execute(Phrase words, int depth, Usage& usage) {
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (!words[at].is("execute") || (at > 0 && !words[at - 1].is_any({"query", "in", "for"})))
      continue;
    const bool constant = words[at + 1].is_string() &&
                          (at + 2 == words.size() || words[at + 2].is_any({"into", "using"}));
    if (!constant) return true;
    scan_quoted(words[at + 1].text, depth, usage);
  }
  return false;
}

// Any string may end up in an EXECUTE, unless it is a message or goes into a row.
void scan_strings(Phrase words, int depth, Usage& usage) {
  if (words[0].is_any({"raise", "assert", "insert", "update", "delete", "if", "elsif"})) return;
  std::string code;
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (!words[at].is_string()) continue;
    code += words[at].text;
    const bool continued = words[at + 1].is("||");
    if (continued && !words[at + 2].is_string()) code += " ? ";
    if (!continued) code += "\n;";
  }
  scan_quoted(code, depth, usage);
}

void scan_words(Phrase words, int depth, Usage& usage) {
  const std::vector<Statement> statements = group_statements(words);
  const bool plain_sql = depth == 0 && !words.contains("begin");
  bool dynamic = false;
  for (const Statement& statement : statements) {
    if (statement.has_verb) scan_command(statement.words, depth, usage);
    if (plain_sql && statement.words[0].is("select"))
      scan_select_into(statement.words, usage.effects);
    scan_references(statement, usage);
    dynamic |= scan_execute(statement.words, depth, usage);
  }
  if (!dynamic) return;
  usage.effects.dynamic_sql = usage.effects.writes = true;
  for (const Statement& statement : statements) scan_strings(statement.words, depth, usage);
}

// The catalog does not say which language a body is in, but its first words do.
bool is_sql(std::string_view body, Phrase words) {
  for (std::size_t at = 0; at < words.size(); ++at) {
    if (words[at].is_any({"plpy", "plv8"}) && words[at + 1].is(".")) return false;
  }
  const Word& first = words[words.skip(0, {";", "("})];
  // PostgreSQL prints the RETURN of an SQL-standard body in capitals.
  if (first.is("return")) return body.find("RETURN") != std::string_view::npos;
  if (first.is("#")) return words[1].is_any({"variable_conflict", "print_strict_params", "option"});
  // Tcl has a `set` too.
  if (first.is("set")) return !words.contains("spi_exec") && !words.contains("spi_prepare");
  return words.empty() ||
         first.is_any({"<<",         "alter",   "analyse", "analyze",  "begin",    "call",
                       "checkpoint", "close",   "cluster", "comment",  "copy",     "create",
                       "deallocate", "declare", "delete",  "discard",  "do",       "drop",
                       "execute",    "explain", "fetch",   "grant",    "insert",   "listen",
                       "load",       "lock",    "merge",   "move",     "notify",   "prepare",
                       "reassign",   "refresh", "reindex", "reset",    "revoke",   "security",
                       "select",     "show",    "table",   "truncate", "unlisten", "update",
                       "values",     "with"});
}

// In another language SQL is a string given to the database, and any word may be part of it.
Usage scan_foreign(Phrase words) {
  const auto has = [words](std::initializer_list<std::string_view> spellings) {
    return std::ranges::any_of(spellings,
                               [words](std::string_view one) { return words.contains(one); });
  };
  Usage usage;
  Effects& effects = usage.effects;
  effects.dynamic_sql = has(
      {"execute", "prepare", "cursor", "spi_exec", "spi_exec_query", "spi_prepare", "spi_query"});
  effects.writes = effects.dynamic_sql || has({"insert", "update", "delete", "merge", "truncate"});
  if (effects.dynamic_sql) {
    effects.changes_schema = has({"create", "alter", "drop", "grant", "revoke"});
    effects.holds_state = has({"temp", "temporary", "listen", "hold"});
    if (has({"set", "reset", "set_config"})) effects.add_setting("");
  }
  const Access access = effects.writes ? Access::modify : Access::read;
  const auto mentions = std::make_shared<std::set<std::string>>();
  for (std::size_t at = 0; at < words.size(); ++at) {
    const QualifiedName name{"", words[at].text};
    if (words[at + 1].is("(")) usage.calls.push_back(name);
    if (!mentions->insert(name.name).second) continue;
    usage.tables.push_back(
        {.table = name, .access = access, .guessed = true, .mentions = mentions});
  }
  return usage;
}

}  // namespace

Usage scan_sql(std::string_view code) {
  const std::vector<Word> words = split_words(code);
  Usage usage;
  for (const Statement& part : group_statements(words)) scan_references({part.words, false}, usage);
  return usage;
}

Usage scan_body(std::string_view body) {
  std::vector<Word> words = split_words(body);
  if (!is_sql(body, words)) {
    words = split_all_words(body);
    return scan_foreign(words);
  }
  Usage usage;
  scan_words(words, 0, usage);
  return usage;
}

}  // namespace shoal::catalog
