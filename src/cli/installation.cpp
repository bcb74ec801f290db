#include "cli/installation.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <sstream>

#include "base/error.h"
#include "cli/posix.h"

namespace shoal::cli {
namespace {

constexpr int kOldestMajor = 15;
constexpr int kNewestMajor = 18;

std::vector<std::string> usual_folders() {
  std::vector<std::string> folders;
  for (int major = kNewestMajor; major >= kOldestMajor; --major) {
    folders.push_back(fmt::format("/usr/lib/postgresql/{}/bin", major));
  }
  const char* variable = std::getenv("PATH");
  std::istringstream path(variable != nullptr ? variable : "");
  for (std::string folder; std::getline(path, folder, ':');) {
    if (folder.starts_with('/')) folders.push_back(folder);
  }
  return folders;
}

// 0 if the folder holds no server.
int major_in(const std::string& folder) {
  if (access((folder + "/initdb").c_str(), X_OK) != 0) return 0;
  const auto input = Descriptor::open("/dev/null", O_RDONLY);
  const Descriptor output(checked(memfd_create("version", MFD_CLOEXEC), "make a file in memory"));
  Process({.command = {folder + "/postgres", "--version"},
           .descriptors = {input.number(), output.number(), output.number()}})
      .wait();
  std::array<char, 128> text{};
  std::ignore = pread(output.number(), text.data(), text.size() - 1, 0);
  int major = 0;
  std::sscanf(text.data(), "postgres (PostgreSQL) %d", &major);
  return major;
}

}  // namespace

Installation find_installation(const std::optional<std::string>& folder, std::optional<int> major) {
  const auto candidates =
      folder ? std::vector{std::filesystem::absolute(*folder).string()} : usual_folders();
  for (const auto& candidate : candidates) {
    const int found = major_in(candidate);
    if (major ? found == *major : found >= kOldestMajor && found <= kNewestMajor) {
      return {candidate, found};
    }
  }
  const auto wanted = major ? fmt::format("{}, which made this cluster,", *major)
                            : fmt::format("{} to {}", kOldestMajor, kNewestMajor);
  throw Error("58P01", fmt::format("could not find PostgreSQL {} in {}", wanted,
                                   folder.value_or("/usr/lib/postgresql or on PATH")))
      .hint("Install the server, or name the folder of initdb and postgres with --pg-bin.");
}

}  // namespace shoal::cli
