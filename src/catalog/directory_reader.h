#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "placement/directory.h"

namespace shoal::catalog {

// Brings directories up to date, a page of their changes at a time. Read the catalog first: they
// may be ahead of it, but not behind.
class DirectoryReader {
 public:
  // Its parameters are the cluster's secret, `known` and `after`.
  static constexpr const char* kQuery = "SELECT shoal.read_directories($1, $2, $3)";

  explicit DirectoryReader(placement::Directories old) : directories_(std::move(old)) {}

  const std::string& known() const { return directories_.as_of; }
  const std::string& after() const { return after_; }
  // Takes the query's answer. False once there is nothing left to ask.
  bool add(std::string_view answer);
  placement::Directories take() { return std::move(directories_); }

 private:
  placement::Directories directories_;
  std::string after_;
  std::string first_snapshot_;  // That of the first page, of those that follow `known`.
};

}  // namespace shoal::catalog
