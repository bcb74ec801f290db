#include "auth/url.h"

#include <fmt/core.h>
#include <libpq-fe.h>

#include <algorithm>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace shoal::auth {
namespace {

constexpr auto kNowhere = std::string_view::npos;

Error invalid_url() {
  return Error("22023", "the URL is not a valid connection string")
      .hint(
          "Write postgresql://user@host:port/database, or host=... port=... dbname=... In the "
          "first form, write @ and / in a password as %40 and %2F.");
}

bool is_secret(const Options::value_type& option) {
  const std::string& keyword = option.first;
  return keyword.ends_with("password") || keyword.ends_with("secret") ||
         keyword.starts_with("scram_");
}

// What follows the scheme; empty if there is none.
std::string_view after_scheme(std::string_view text) {
  const std::size_t mark = text.find("://");
  return mark == kNowhere ? "" : text.substr(mark + 3);
}

bool shows_password(std::string_view text) {
  const std::string_view rest = after_scheme(text);
  if (const std::size_t at = rest.rfind('@'); at != kNowhere && rest.find(':') < at) return true;
  const std::string lower = lowercase(text);
  for (const std::string_view word : {"password", "secret", "client_key", "server_key"}) {
    for (std::size_t at = lower.find(word); at != kNowhere; at = lower.find(word, at + 1)) {
      const std::size_t next = lower.find_first_not_of(" \t\n\r\f\v", at + word.size());
      if (next != kNowhere && lower[next] == '=') return true;
    }
  }
  return false;
}

// A password with a bare @ or / is cut there, and its parts are taken for a host, port or database.
bool is_misread(std::string_view url, const Options& options) {
  const std::string_view rest = url.starts_with("postgres") ? after_scheme(url) : "";
  const std::string_view place = rest.substr(0, rest.find('?'));
  if (const std::size_t at = place.rfind('@');
      at != kNowhere && place.find(':') < at && place.find('/') < at) {
    return true;
  }
  if (const std::size_t at = rest.find('@');
      at > place.size() && at < rest.find('/') && shows_password(rest.substr(0, at))) {
    return true;
  }
  return std::ranges::any_of(options, [](const Options::value_type& option) {
    const auto& [keyword, value] = option;
    return (keyword == "port" && value.find_first_not_of("0123456789, ") != kNowhere) ||
           (keyword == "host" && !value.starts_with('/') && value.find('@', 1) != kNowhere) ||
           (!is_secret(option) && shows_password(value));
  });
}

}  // namespace

Options take_options(PQconninfoOption* list) {
  const std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)> owner(list, PQconninfoFree);
  Options options;
  for (; list->keyword != nullptr; ++list) {
    if (list->val != nullptr && *list->val != '\0') options[list->keyword] = list->val;
  }
  return options;
}

Options parse_options(const std::string& url) {
  PQconninfoOption* list = PQconninfoParse(url.c_str(), nullptr);
  if (list == nullptr) throw invalid_url();
  Options options = take_options(list);
  if (is_misread(url, options)) throw invalid_url();
  return options;
}

std::string format_options(const Options& options) {
  std::string text;
  for (const auto& [keyword, value] : options) {
    text += fmt::format("{}{}='", text.empty() ? "" : " ", keyword);
    for (const char c : value) {
      if (c == '\\' || c == '\'') text += '\\';
      text += c;
    }
    text += '\'';
  }
  return text;
}

bool may_hold_password(std::string_view text) {
  const std::string_view rest = after_scheme(text);
  // A keyword may be percent-encoded.
  return shows_password(text) || rest.find('%', rest.find('?')) != kNowhere;
}

std::string without_passwords(const std::string& url) {
  Options options = parse_options(url);
  if (std::erase_if(options, is_secret) == 0 && !shows_password(url)) return url;
  const std::string_view rest = after_scheme(url);
  if (const std::size_t colon = rest.find(':'), at = rest.find('@');
      url.starts_with("postgres") && at != kNowhere && colon < at && at < rest.find('/')) {
    std::string shorter = std::string(url).erase(url.size() - rest.size() + colon, at - colon);
    if (parse_options(shorter) == options && !shows_password(shorter)) return shorter;
  }
  return format_options(options);
}

}  // namespace shoal::auth
