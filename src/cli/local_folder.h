#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "cli/installation.h"
#include "cli/posix.h"

namespace shoal::cli {

constexpr int kMaxLocalShards = 64;
constexpr int kMaxLocalReplicas = 8;  // Of each shard.

struct LocalOptions {
  std::string folder;
  std::optional<int> shards;
  std::optional<int> replicas;
  std::optional<std::string> programs;
};

// The folder of a local cluster, made if need be, and locked while this object lives. Its file
// `env` exists only from `write_env` until the end.
class LocalFolder {
 public:
  explicit LocalFolder(const LocalOptions& options);
  ~LocalFolder();

  std::string path(const std::string& name) const { return path_ + '/' + name; }
  const Installation& installation() const { return installation_; }
  const std::string& password() const { return password_; }
  int shards() const { return shards_; }
  int replicas() const { return replicas_.value_or(0); }
  bool has_had_replicas() const { return replicas_.has_value(); }

  void write_env(const std::string& host, std::uint16_t port, const std::string& home_url,
                 const std::string& dashboard_url) const;
  void remove_env() const;

 private:
  void create(const LocalOptions& options);
  void load(const LocalOptions& options);
  void save() const;

  std::string path_;
  Descriptor lock_;
  Installation installation_;
  std::string password_;
  int shards_ = 0;
  std::optional<int> replicas_;
};

}  // namespace shoal::cli
