#include "frontend/login_rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "base/error.h"

namespace shoal::frontend {
namespace {

Error bad_rule(std::string message) {
  return Error("F0000", std::move(message))
      .hint(
          "Write lines such as: allow 10.0.0.0/8 role app tls. An address may have no bits set "
          "past its length.");
}

bool next_word(std::istream& words, std::string& word) {
  return words >> word && !word.starts_with('#');
}

std::optional<LoginRule> parse_rule(const std::string& line) {
  std::istringstream words(line);
  const auto mistake = [&line] {
    return bad_rule(fmt::format("\"{}\" is not a login rule", line));
  };
  std::string word;
  if (!next_word(words, word)) return std::nullopt;
  LoginRule rule{.allows = word == "allow"};
  if ((!rule.allows && word != "deny") || !next_word(words, word)) throw mistake();
  rule.network = net::Network::parse(word);
  if (!rule.network && word != "all") throw mistake();
  while (next_word(words, word)) {
    if ((word == "tls" || word == "plain") && !rule.is_tls) {
      rule.is_tls = word == "tls";
      continue;
    }
    if (word != "role") throw mistake();
    // Whoever writes a list or a group as in pg_hba.conf must not get a rule that never matches.
    const bool is_quoted = (words >> std::ws).peek() == '"';
    if (!(words >> std::quoted(word)) ||
        (!is_quoted && (word == "all" || word.find_first_of(",+*#") != std::string::npos))) {
      throw mistake();
    }
    rule.roles.push_back(word);
  }
  return rule;
}

}  // namespace

LoginRules parse_login_rules(const std::string& text) {
  LoginRules rules;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) {
    if (auto rule = parse_rule(line)) rules.push_back(std::move(*rule));
  }
  if (rules.empty()) throw bad_rule("login_rules has no rule");
  return rules;
}

bool allows(const LoginRules& rules, const std::string& role, const net::Address& from,
            bool is_tls) {
  const auto first = std::ranges::find_if(rules, [&](const LoginRule& rule) {
    return (!rule.network || rule.network->contains(from)) &&
           (rule.roles.empty() || std::ranges::count(rule.roles, role) != 0) &&
           rule.is_tls.value_or(is_tls) == is_tls;
  });
  return first == rules.end() ? rules.empty() : first->allows;
}

}  // namespace shoal::frontend
