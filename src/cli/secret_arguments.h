#pragma once

#include <string>
#include <vector>

namespace shoal::cli {

// The program's arguments. Those that may hold a password are wiped from what `ps` shows.
class SecretArguments {
 public:
  SecretArguments(int argc, char** argv);

  // Without the program's name, and last first, as CLI11 takes them.
  std::vector<std::string> reversed() const { return {arguments_.rbegin(), arguments_.rend()}; }
  // A complaint about the arguments, which must not quote one of those.
  std::string without_passwords(const std::string& complaint) const;

 private:
  std::vector<std::string> arguments_;
};

}  // namespace shoal::cli
