#pragma once

#include <functional>
#include <string>
#include <vector>

#include "doctor/doctor.h"
#include "metastore/connection.h"

namespace shoal::doctor {

// The shards of a commit show it one after another.
constexpr std::chrono::milliseconds kSettlingTime{300};

// One server, and what has been found on it.
class Patient {
 public:
  Patient(std::string shard_name, metastore::Address its_address);

  // False once the connection has failed, which is a finding. Nothing more is then attempted.
  bool answers() const { return answers_; }
  // An error in `examination` becomes a finding. Returns false after one.
  bool attempt(const std::string& check, const std::function<void()>& examination);
  // `query` gives whether each finding is an error, its problem and its remedy.
  void ask(const std::string& check, const std::string& query,
           const metastore::Connection::Parameters& parameters = {});
  void note(bool is_error, std::string check, std::string problem, std::string remedy);

  const std::string shard;
  const metastore::Address address;
  metastore::Connection connection;
  std::vector<Finding> findings;

 private:
  bool answers_ = true;
};

// For any server, with or without schema shoal.
void check_settings(Patient& server, bool has_siblings);

// These compare a shard's primary with home's.
void compare_clocks(metastore::Connection& home, Patient& shard);
void find_drift(metastore::Connection& home, Patient& shard);
void find_missing_roles(metastore::Connection& home, Patient& shard);
void compare_reference_tables(metastore::Connection& home, Patient& shard);
void find_misplaced_rows(metastore::Connection& home, Patient& shard);

// A scan of a large table takes as long as it takes, but nothing waits long for a lock.
void prepare_to_examine(metastore::Connection& server);

}  // namespace shoal::doctor
