#include "metastore/logins.h"

#include "base/error.h"

namespace shoal::metastore {

catalog::Login Logins::find(const std::string& role) {
  const std::scoped_lock lock(mutex_);
  if (const auto start = Clock::now(); start >= next_attempt_) {
    try {
      return ask_home(role);
    } catch (const Error& error) {
      if (error.sqlstate().starts_with("22")) return {};  // Not text, and so no role's name.
      if (!error.sqlstate().starts_with("08")) throw;
      // Rests for as long as the attempt took, or each login would wait out a frozen server.
      next_attempt_ = Clock::now() + (Clock::now() - start);
    }
  }
  if (const auto found = known_.find(role); found != known_.end()) return found->second;
  throw Error("57P03", "could not check the login, as the home shard is unreachable")
      .hint("Connect again once the home shard is back.");
}

catalog::Login Logins::ask_home(const std::string& role) {
  const Rows rows = home_.query("SELECT * FROM shoal.find_login($1::text::name)", {role});
  if (rows.empty()) {
    known_.erase(role);
    return {};
  }
  const Row& row = rows[0];
  catalog::Login login{
      .verifier = row[0], .can_login = row[1] == "t", .can_connect = row[2] == "t"};
  known_[role] = login;
  return login;
}

}  // namespace shoal::metastore
