#include "cli/local_server.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <libpq-fe.h>
#include <netinet/in.h>
#include <pwd.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <thread>

#include "base/log.h"

namespace shoal::cli {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

constexpr auto kPollInterval = 20ms;
constexpr auto kLongestShutdown = 60s;

// PostgreSQL refuses to run as root.
Account unprivileged_account() {
  for (const char* name : {"postgres", "nobody"}) {
    if (const passwd* entry = getpwnam(name)) return {entry->pw_uid, entry->pw_gid};
  }
  throw Error("58000", "there is no user named postgres or nobody to run the servers")
      .hint("Create one, or run `shoal local` as an ordinary user.");
}

Account owner_of(const Descriptor& folder) {
  struct stat status{};
  checked(fstat(folder.number(), &status), "examine a data folder");
  return {status.st_uid, status.st_gid};
}

// While `holder` stays bound, the kernel offers the port to nobody else, yet a server can take it.
std::uint16_t reserve_port(Descriptor& holder) {
  holder = Descriptor(checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "make a socket"));
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  socklen_t size = sizeof address;
  checked(bind(holder.number(), generic, size), "find a free port");
  checked(getsockname(holder.number(), generic, &size), "find a free port");
  const int on = 1;
  checked(setsockopt(holder.number(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on), "share a port");
  return ntohs(address.sin_port);
}

// The last complaint in a log of initdb and postgres.
std::string last_complaint(const std::string& path) {
  std::ifstream log(path);
  std::string complaint;
  for (std::string line; std::getline(log, line);) {
    for (const auto* mark : {"FATAL:", "PANIC:", "error:", "could not run"}) {
      if (const auto at = line.find(mark); at != std::string::npos) complaint = line.substr(at);
    }
  }
  return complaint;
}

}  // namespace

// Every process of a server inherits the lock, so it is free only when the last has ended.
Descriptor lock_data(const std::string& path) {
  auto data = Descriptor::open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  const auto deadline = std::chrono::steady_clock::now() + kLongestShutdown;
  while (!data.try_lock()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw Error("55006", fmt::format("a server of an earlier run still uses {}", path))
          .hint("Stop the process named in the first line of postmaster.pid there.");
    }
    std::this_thread::sleep_for(kPollInterval);
  }
  return data;
}

void delete_data(const std::string& path) {
  fs::remove_all(path + ".old");
  rename_durably(path, path + ".old");
  fs::remove_all(path + ".old");
}

LocalServer::LocalServer(const LocalFolder& folder, std::string name, const LocalServer* primary)
    : folder_(folder),
      primary_(primary),
      name_(std::move(name)),
      path_(folder.path("shards/" + name_)),
      is_new_(!fs::exists(path_)) {
  if (is_new_) {
    initialize();
  } else {
    data_ = lock_data(path_);
  }
}

// The data gets its real name only when it is whole.
void LocalServer::initialize() {
  const auto draft = path_ + ".new";
  if (fs::exists(draft)) {
    data_ = lock_data(draft);
    fs::remove_all(draft);
  }
  fs::create_directories(draft);
  data_ = lock_data(draft);
  if (geteuid() == 0) {
    const auto account = unprivileged_account();
    checked(fchown(data_.number(), account.user, account.group), "hand over " + draft);
  }
  if (primary_ != nullptr) {
    checked(fchmod(data_.number(), S_IRWXU), "restrict " + draft);
    return spawn({"pg_basebackup", "--pgdata=/proc/self/fd/3", "--dbname=" + primary_->url(),
                  "--checkpoint=fast", "--write-recovery-conf", "--no-manifest", "--no-password"},
                 Descriptor::open("/dev/null", O_RDONLY));
  }
  const Descriptor password(checked(memfd_create("password", MFD_CLOEXEC), "pass the password"));
  password.write(folder_.password());
  spawn({"initdb", "--username=postgres", "--pwfile=/proc/self/fd/0", "--auth=scram-sha-256",
         "--encoding=UTF8", "--locale=C.UTF-8", "--no-instructions"},
        password);
}

void LocalServer::start() {
  if (is_new_) {
    if (!process_->wait()) throw failure("create");
    rename_durably(path_ + ".new", path_);
  }
  port_ = reserve_port(port_holder_);
  std::vector<std::string> command(
      {"postgres", fmt::format("--port={}", port_), "--listen_addresses=127.0.0.1",
       "--unix_socket_directories=", "--cluster_name=shoal-" + name_, "--max_connections=200",
       "--max_prepared_transactions=200", "--wal_level=logical"});
  // A slot would let a replica that has stopped fill the disk.
  if (folder_.replicas() > 0) command.emplace_back("--wal_keep_size=256MB");
  if (primary_ != nullptr) {
    // Once promoted, it must not wait for the replicas that its copied settings name.
    command.insert(command.end(), {fmt::format("--primary_conninfo={}?application_name={}",
                                               primary_->url(), name_),
                                   "--hot_standby_feedback=on", "--synchronous_standby_names="});
  }
  spawn(std::move(command), Descriptor::open("/dev/null", O_RDONLY));
}

void LocalServer::start_afresh() {
  process_.reset();
  delete_data(path_);
  is_new_ = true;
  initialize();
  start();
}

void LocalServer::spawn(std::vector<std::string> command, const Descriptor& input) {
  command.front() = folder_.installation().folder + '/' + command.front();
  const auto log = Descriptor::open(path_ + ".log", O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW);
  std::vector<std::string> environment{"PGDATA=/proc/self/fd/3", "PATH=/usr/bin:/bin"};
  if (primary_ != nullptr) environment.push_back("PGPASSWORD=" + folder_.password());
  // Reaching the data through a descriptor takes no right to the folders above it, such as /root.
  process_.emplace(
      Process::Setup{.command = std::move(command),
                     .environment = std::move(environment),
                     .descriptors = {input.number(), log.number(), log.number(), data_.number()},
                     .account = geteuid() == 0 ? std::optional(owner_of(data_)) : std::nullopt});
}

void LocalServer::wait_until_ready() {
  while (PQping(url().c_str()) != PQPING_OK) {
    if (!process_->running()) throw failure("start");
    std::this_thread::sleep_for(kPollInterval);
  }
}

void LocalServer::check() {
  if (!process_ || process_->running()) return;
  process_.reset();
  log::warning(
      fmt::format("server {} has stopped; see {}.log, and restart `shoal local`", name_, path_));
}

void LocalServer::begin_stop() {
  if (process_) process_->interrupt();
}

std::string LocalServer::url() const {
  return fmt::format("postgresql://postgres@127.0.0.1:{}/postgres", port_);
}

Error LocalServer::failure(std::string_view action) const {
  const auto log = path_ + ".log";
  return Error("58000", fmt::format("could not {} server {}", action, name_))
      .detail(last_complaint(log))
      .hint(fmt::format("See {}.", log));
}

}  // namespace shoal::cli
