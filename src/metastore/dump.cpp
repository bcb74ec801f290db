#include "metastore/dump.h"

#include <fmt/format.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>
#include <vector>

#include "base/error.h"
#include "metastore/connection.h"

namespace shoal::metastore {
namespace {

// A file without a name, for a child's output.
class Capture {
 public:
  Capture() : file_(std::tmpfile(), std::fclose) {
    if (!file_) throw Error("58030", "could not create a temporary file for pg_dump");
  }

  int descriptor() const { return fileno(file_.get()); }

  std::string text() const {
    std::string text(static_cast<std::size_t>(lseek(descriptor(), 0, SEEK_END)), '\0');
    if (pread(descriptor(), text.data(), text.size(), 0) != std::ssize(text)) {
      throw Error("58030", "could not read the output of pg_dump");
    }
    return text;
  }

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
};

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::string output_of(std::vector<std::string> command, std::vector<std::string> environment) {
  const Capture output;
  const Capture errors;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawnp(&child, command[0].c_str(), &actions, nullptr,
                                   pointers_to(command).data(), pointers_to(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (failure != 0) {
    throw Error("58P01", "could not run pg_dump: " + std::generic_category().message(failure))
        .hint("Install PostgreSQL's client programs on the router's machine.");
  }

  int status = -1;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  if (status != 0) {
    throw Error("58000", "could not read the home shard's schema with pg_dump")
        .detail(errors.text())
        .hint("The router needs a pg_dump that is at least as new as the home shard's server.");
  }
  return output.text();
}

// Recent versions wrap a dump in two psql commands that hold a random key.
void remove_psql_commands(std::string& dump) {
  constexpr std::string_view kOpening = "\n\\restrict ";
  const std::size_t begin = dump.find(kOpening);
  if (begin == std::string::npos || begin > dump.find("\nSET ")) return;
  dump.insert(dump.rfind("\n\\unrestrict ") + 1, "--");
  dump.insert(begin + 1, "--");
}

// A pg_dump of version 17 or later sets this whether or not the server knows it.
void remove_transaction_timeout(std::string& dump) {
  const std::size_t begin = dump.find("\nSET transaction_timeout = 0;\n");
  if (begin < dump.find("\nSET client_encoding")) dump.insert(begin + 1, "--");
}

}  // namespace

std::string dump_schema(const Options& database, int major_version) {
  Options options = with_administrative_settings(database);
  std::vector<std::string> environment{"PGPASSWORD=" + options["password"]};
  options.erase("password");
  options.erase("sslpassword");
  for (char** variable = environ; *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("PGPASSWORD="))
      environment.emplace_back(*variable);
  }

  const std::string packaged = fmt::format("/usr/lib/postgresql/{}/bin/pg_dump", major_version);
  std::string dump =
      output_of({access(packaged.c_str(), X_OK) == 0 ? packaged : "pg_dump", "--schema-only",
                 "--exclude-schema=shoal|shoal_owners|shoal_superuser", "--no-tablespaces",
                 "--no-subscriptions", "--no-password", "--encoding=UTF8",
                 "--lock-wait-timeout=30s", "--dbname=" + format_options(options)},
                std::move(environment));
  remove_psql_commands(dump);
  remove_transaction_timeout(dump);
  return dump;
}

}  // namespace shoal::metastore
