#include "cli/remedies.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <vector>

namespace shoal::cli {
namespace {

constexpr std::pair<std::string_view, std::string_view> kConnectionRemedies[] = {
    {"password",
     "Check the role, and give its password in PGPASSWORD, a password file or the URL."},
    {"pg_hba.conf", "Admit this machine and role in the server's pg_hba.conf, and reload it."},
    {"does not exist", "Check the role, the database and the files that the URL names."},
    {"host name", "Check the spelling of the URL's host."},
    {"SSL", "Check the URL's sslmode and sslrootcert against the server's certificate."},
    {"could not reach", "Check the URL's host and port, and that the server is running."},
};

// Levenshtein's.
std::size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<std::size_t> costs(to.size() + 1);
  std::iota(costs.begin(), costs.end(), 0);
  for (const char letter : from) {
    std::size_t diagonal = costs[0]++;
    for (std::size_t i = 1; i < costs.size(); ++i) {
      const std::size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
      diagonal = costs[i];
      costs[i] = std::min({replaced, costs[i] + 1, costs[i - 1] + 1});
    }
  }
  return costs.back();
}

}  // namespace

std::string_view remedy_for(const Error& error) {
  if (!error.get('H').empty() || !error.sqlstate().starts_with("08")) return error.get('H');
  for (const auto& [symptom, remedy] : kConnectionRemedies) {
    if (error.get('M').find(symptom) != std::string_view::npos) return remedy;
  }
  return "";
}

std::string suggest(std::string_view word, std::span<const std::string> known) {
  constexpr std::size_t kMostEdits = 2;
  const auto distance = [word](const std::string& other) { return edit_distance(word, other); };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  if (nearest == known.end() || distance(*nearest) > std::min(kMostEdits, word.size() / 2))
    return "";
  return fmt::format("Did you mean \"{}\"?", *nearest);
}

}  // namespace shoal::cli
