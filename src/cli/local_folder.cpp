#include "cli/local_folder.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "auth/scram.h"
#include "cli/toml_file.h"

namespace shoal::cli {
namespace {

namespace fs = std::filesystem;

// A folder that has never had replicas keeps format 1.
constexpr int kFormat = 2;
constexpr int kDefaultShards = 4;
constexpr const char* kRecord = "cluster.toml";

std::string make_folder(const std::string& path) {
  std::error_code failure;
  fs::create_directories(path, failure);
  if (!failure && access(path.c_str(), W_OK | X_OK) != 0) {
    failure.assign(errno, std::generic_category());
  }
  if (!failure) return fs::absolute(path);
  throw Error("58030", fmt::format("could not use \"{}\": {}", path, failure.message()))
      .hint("Give --dir a folder that you can write to.");
}

std::string make_password() {
  std::string password;
  for (const unsigned char byte : auth::random_bytes(16)) password += fmt::format("{:02x}", byte);
  return password;
}

}  // namespace

LocalFolder::LocalFolder(const LocalOptions& options)
    : path_(make_folder(options.folder)), lock_(Descriptor::open(path_, O_RDONLY | O_DIRECTORY)) {
  if (!lock_.try_lock()) {
    throw Error("55006", fmt::format("another `shoal local` is running in {}", path_))
        .hint("Stop it first, or give another --dir.");
  }
  if (fs::exists(path(kRecord))) {
    remove_env();
    load(options);
  } else {
    create(options);
  }
}

LocalFolder::~LocalFolder() {
  remove_env();
}

void LocalFolder::create(const LocalOptions& options) {
  // Other files may share the folder, but none that would be overwritten.
  for (const auto* name : {"env", "shards"}) {
    if (!fs::exists(fs::symlink_status(path(name)))) continue;
    throw Error("58P02", fmt::format("{} exists, but {} does not", path(name), path(kRecord)))
        .hint("Give --dir a new folder, or one that `shoal local` made.");
  }
  installation_ = find_installation(options.programs, std::nullopt);
  shards_ = options.shards.value_or(kDefaultShards);
  if (options.replicas > 0) replicas_ = options.replicas;
  password_ = make_password();
  save();
}

void LocalFolder::save() const {
  auto record = fmt::format("format = {}\npostgresql = {}\nshards = {}\npassword = \"{}\"\n",
                            replicas_ ? kFormat : 1, installation_.major, shards_, password_);
  if (replicas_) record += fmt::format("replicas = {}\n", *replicas_);
  write_atomically(path(kRecord), record);
}

void LocalFolder::load(const LocalOptions& options) {
  TomlFile record(path(kRecord));
  if (const auto format = record.number("format", 1, INT32_MAX); format > kFormat) {
    throw record.mistake("format", fmt::format("the folder has format {}", *format))
        .hint("Use the newer version of Shoal that made it.");
  }
  const auto major = record.number("postgresql", 1, INT32_MAX);
  const auto shards = record.number("shards", 1, kMaxLocalShards);
  const auto replicas = record.number("replicas", 0, kMaxLocalReplicas);
  const auto password = record.text("password");
  if (!major || !shards || !password) {
    throw Error("F0000", fmt::format("{} lacks postgresql, shards or password", path(kRecord)))
        .hint("Restore the file, or give another --dir.");
  }
  if (options.shards && options.shards < shards) {
    throw Error("22023", fmt::format("the cluster in {} has {} shards", path_, *shards))
        .hint(
            "Leave out --shards. To shrink it, use `shoal shard drain` and `shoal shard remove`.");
  }
  installation_ = find_installation(options.programs, static_cast<int>(*major));
  shards_ = options.shards.value_or(static_cast<int>(*shards));
  password_ = *password;
  if (replicas) replicas_ = static_cast<int>(*replicas);
  if (options.replicas > 0 || (options.replicas && replicas)) replicas_ = options.replicas;
  if (shards_ != shards || replicas_ != replicas) save();
}

void LocalFolder::write_env(const std::string& host, std::uint16_t port,
                            const std::string& home_url, const std::string& dashboard_url) const {
  const std::string dashboard =
      dashboard_url.empty() ? "" : fmt::format("export SHOAL_DASHBOARD='{}'\n", dashboard_url);
  write_atomically(path("env"), fmt::format("export PGHOST={}\n"
                                            "export PGPORT={}\n"
                                            "export PGDATABASE=postgres\n"
                                            "export PGUSER=postgres\n"
                                            "export PGPASSWORD={}\n"
                                            "export SHOAL_URL='{}'\n{}",
                                            host, port, password_, home_url, dashboard));
}

void LocalFolder::remove_env() const {
  unlink(path("env").c_str());
}

}  // namespace shoal::cli
