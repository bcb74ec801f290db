#include "wire/startup.h"

#include <algorithm>
#include <cctype>

#include "base/error.h"
#include "base/text.h"
#include "wire/message.h"

namespace shoal::wire {
namespace {

constexpr std::size_t kLongestName = 63;

std::vector<std::string> split_words(std::string_view options) {
  std::vector<std::string> words(1);
  for (std::size_t i = 0; i < options.size(); ++i) {
    if (std::isspace(static_cast<unsigned char>(options[i])) != 0) {
      words.emplace_back();
      continue;
    }
    if (options[i] == '\\') ++i;
    words.back() += options.substr(i, 1);
  }
  std::erase(words, "");
  return words;
}

std::map<std::string, std::string> read_options(std::string_view options) {
  std::map<std::string, std::string> settings;
  const auto words = split_words(options);
  for (auto word = words.begin(); word != words.end(); ++word) {
    if (!word->starts_with("-c") && !word->starts_with("--")) {
      throw Error("42601", "invalid command-line argument for server process: " + *word)
          .hint("Give start-up options as -c name=value.");
    }
    const bool detached = *word == "-c" && word + 1 != words.end();
    const std::string assignment = detached ? *++word : word->substr(2);
    const auto equals = assignment.find('=');
    if (equals == std::string::npos) throw Error("42601", "-c " + assignment + " requires a value");
    auto name = lowercase(assignment.substr(0, equals));
    std::ranges::replace(name, '-', '_');
    settings[name] = assignment.substr(equals + 1);
  }
  return settings;
}

void refuse_replication(const std::string& value) {
  if (value == "false" || value == "off" || value == "no" || value == "0") return;
  throw unsupported("Shoal does not serve replication connections", "Connect to each shard.");
}

}  // namespace

Startup read_startup(std::string_view parameters) {
  Startup startup;
  std::string_view options;
  Reader reader(parameters);
  for (auto name = reader.string(); !name.empty(); name = reader.string()) {
    const auto value = reader.string();
    if (name == "user") {
      startup.user = value.substr(0, kLongestName);
    } else if (name == "database") {
      startup.database = value.substr(0, kLongestName);
    } else if (name == "options") {
      options = value;
    } else if (name == "replication") {
      refuse_replication(lowercase(value));
    } else if (name.starts_with("_pq_.")) {
      startup.protocol_options.emplace_back(name);
    } else {
      startup.settings[lowercase(name)] = value;
    }
  }
  reader.expect_end();
  if (startup.user.empty()) {
    throw Error("28000", "no PostgreSQL user name specified in startup packet");
  }
  if (startup.database.empty()) startup.database = startup.user;
  startup.settings.merge(read_options(options));  // A bare setting wins, as in PostgreSQL.
  return startup;
}

}  // namespace shoal::wire
