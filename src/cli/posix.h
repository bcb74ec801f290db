#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The system calls that `shoal local` needs. Failures throw Error.
namespace shoal::cli {

// Passes `result` through unless it is negative. `action` follows "could not".
int checked(int result, std::string_view action);

class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept;
  ~Descriptor();

  // A new file gets mode 0600.
  static Descriptor open(const std::string& path, int flags);

  int number() const { return number_; }
  void write(std::string_view text) const;
  // The lock lasts until this descriptor and every inherited copy of it are closed.
  bool try_lock() const;

 private:
  int number_ = -1;
};

// Both survive a power cut once they return.
void rename_durably(const std::string& from, const std::string& to);
void write_atomically(const std::string& path, std::string_view text);

struct Account {
  uid_t user;
  gid_t group;
};

// A child process. It gets SIGINT when this object goes, and when its parent dies in any way.
class Process {
 public:
  struct Setup {
    std::vector<std::string> command;  // Starts with an absolute path.
    std::vector<std::string> environment;
    std::vector<int> descriptors;  // Become the child's 0, 1, 2 and so on.
    std::optional<Account> account;
  };

  // Call on the main thread: Linux takes the end of the spawning thread for the parent's death.
  explicit Process(Setup setup);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process();

  bool running();
  void interrupt();
  // Waits for the end, and says whether it was a success.
  bool wait();

 private:
  void reap(int flags);

  pid_t id_;
  std::optional<int> status_;
};

}  // namespace shoal::cli
