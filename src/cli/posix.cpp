#include "cli/posix.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <grp.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "base/error.h"

namespace shoal::cli {
namespace {

std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (auto& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Runs between fork and exec, so it must not allocate.
bool prepare_child(Process::Setup& setup, pid_t parent) {
  // Out of the way first, since one descriptor may sit where another is going.
  const int count = static_cast<int>(setup.descriptors.size());
  for (int& number : setup.descriptors) number = fcntl(number, F_DUPFD_CLOEXEC, count);
  for (int target = 0; target < count; ++target) {
    if (dup2(setup.descriptors[target], target) < 0) return false;
  }
  closefrom(count);

  // Its own session keeps the terminal's Ctrl-C from it, so that the router can stop first.
  if (setsid() < 0 || chdir("/") < 0) return false;
  if (const auto& account = setup.account) {
    if (setgroups(0, nullptr) < 0 || setgid(account->group) < 0 || setuid(account->user) < 0) {
      return false;
    }
  }
  std::signal(SIGINT, SIG_DFL);
  std::signal(SIGPIPE, SIG_DFL);
  sigset_t none;
  sigemptyset(&none);
  sigprocmask(SIG_SETMASK, &none, nullptr);
  // After setuid, which clears it.
  return prctl(PR_SET_PDEATHSIG, SIGINT) == 0 && getppid() == parent;
}

}  // namespace

int checked(int result, std::string_view action) {
  if (result >= 0) return result;
  const auto cause = std::generic_category().message(errno);
  throw Error("58030", fmt::format("could not {}: {}", action, cause));
}

Descriptor& Descriptor::operator=(Descriptor&& other) noexcept {
  std::swap(number_, other.number_);
  return *this;
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

Descriptor Descriptor::open(const std::string& path, int flags) {
  return Descriptor(checked(::open(path.c_str(), flags | O_CLOEXEC, 0600), "open " + path));
}

void Descriptor::write(std::string_view text) const {
  while (!text.empty()) {
    const auto written = static_cast<int>(::write(number_, text.data(), text.size()));
    text.remove_prefix(checked(written, "write a file"));
  }
}

bool Descriptor::try_lock() const {
  const int result = flock(number_, LOCK_EX | LOCK_NB);
  if (result < 0 && errno == EWOULDBLOCK) return false;
  checked(result, "lock a folder");
  return true;
}

void rename_durably(const std::string& from, const std::string& to) {
  checked(rename(from.c_str(), to.c_str()), "rename " + from);
  const std::string folder = std::filesystem::path(to).parent_path();
  checked(fsync(Descriptor::open(folder, O_RDONLY).number()), "sync " + folder);
}

void write_atomically(const std::string& path, std::string_view text) {
  const auto draft = path + ".new";
  unlink(draft.c_str());
  const auto file = Descriptor::open(draft, O_WRONLY | O_CREAT | O_EXCL);
  file.write(text);
  checked(fsync(file.number()), "sync " + draft);
  rename_durably(draft, path);
}

Process::Process(Setup setup) {
  const auto command = pointers_to(setup.command);
  const auto environment = pointers_to(setup.environment);
  const auto failure = fmt::format("could not run {} as user {}\n", setup.command.front(),
                                   setup.account ? setup.account->user : geteuid());
  const pid_t parent = getpid();
  id_ = checked(fork(), "start a process");
  if (id_ > 0) return;
  if (prepare_child(setup, parent)) execve(command.front(), command.data(), environment.data());
  std::ignore = ::write(STDERR_FILENO, failure.data(), failure.size());
  _exit(127);
}

Process::~Process() {
  interrupt();
  wait();
}

bool Process::running() {
  reap(WNOHANG);
  return !status_;
}

void Process::interrupt() {
  if (running()) kill(id_, SIGINT);
}

bool Process::wait() {
  reap(0);
  return status_ == 0;
}

void Process::reap(int flags) {
  int status = -1;
  if (!status_ && TEMP_FAILURE_RETRY(waitpid(id_, &status, flags)) != 0) status_ = status;
}

}  // namespace shoal::cli
