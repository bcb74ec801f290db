#pragma once

#include <istream>
#include <map>
#include <string>
#include <vector>

namespace shoal::advisor {

// Stands in each of the advisor's statements, so that it does not take them for the application's.
constexpr std::string_view kOwnMark = "shoal_advice";

// Statements that differ only in their values.
struct Shape {
  std::string sql;    // The first that was seen.
  std::string shown;  // Without values.
  double calls = 0;
};

// The statements that an application sends, and how often.
class Workload {
 public:
  // `text` holds any number of statements, which may lack their constants.
  void add(std::string_view text, double calls = 1);
  // The most often called first.
  std::vector<Shape> shapes() const;
  // Calls of shapes that there was no room for.
  double lost_calls() const { return lost_calls_; }

  // A line of a log that is not in the log's format.
  void skip_line(std::size_t number) {
    if (skipped_lines_++ == 0) first_skipped_line_ = number;
  }
  std::size_t skipped_lines() const { return skipped_lines_; }
  std::size_t first_skipped_line() const { return first_skipped_line_; }

 private:
  void add_statement(std::string_view text, double calls);

  std::map<std::string, Shape> shapes_;
  std::size_t bytes_ = 0;
  double lost_calls_ = 0;
  std::size_t skipped_lines_ = 0;
  std::size_t first_skipped_line_ = 0;
};

// Reads a server's log, as stderr, csvlog or jsonlog, or else a file of SQL. Returns which.
std::string read_log(std::istream& input, Workload& workload);

}  // namespace shoal::advisor
