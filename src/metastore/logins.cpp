#include "metastore/logins.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "base/error.h"

namespace shoal::metastore {
namespace {

// Bounds home's work where thousands of roles log in.
constexpr int kRestPerRenewal = 100;

}  // namespace

Logins::Known::Known(const Row& row)
    : login{.verifier = row.at(1),
            .can_login = row.at(2) == "t",
            .can_connect = row.at(3) == "t",
            .role = static_cast<Oid>(std::stoul(row.at(4).value())),
            .standing = row.at(5).value(),
            .role_limit = std::stoi(row.at(6).value()),
            .database_limit = std::stoi(row.at(7).value())} {
  if (row.at(8)) expiry = Clock::now() + Duration(std::stoll(*row[8]));
}

catalog::Login Logins::Known::now() const {
  catalog::Login result = login;
  if (Clock::now() > expiry) result.verifier.reset();
  return result;
}

catalog::Login Logins::find(const std::string& role, bool is_home_down) {
  const std::scoped_lock lock(mutex_);
  if (const auto start = Clock::now(); !is_home_down && start >= next_attempt_) {
    try {
      return ask_home(role);
    } catch (const Error& error) {
      if (error.sqlstate().starts_with("22")) return {};  // Not text, and so no role's name.
      if (!error.sqlstate().starts_with("08")) throw;
      // Rests for as long as the attempt took, or each login would wait out a frozen server.
      next_attempt_ = Clock::now() + (Clock::now() - start);
    }
  }
  if (const auto found = known_.find(role); found != known_.end()) return found->second.now();
  throw Error("57P03", "could not check the login, as the home shard is unreachable")
      .hint("Connect again once the home shard is back.");
}

catalog::Login Logins::ask_home(const std::string& role) {
  const Rows rows = home_.query("SELECT * FROM shoal.login WHERE name = $1::text::name", {role});
  if (rows.empty()) {
    known_.erase(role);
    return {};
  }
  return known_.insert_or_assign(*rows[0][0], Known(rows[0])).first->second.now();
}

void Logins::renew(Connection& home, bool has_changed) {
  const auto start = Clock::now();
  std::set<Oid> roles;
  {
    const std::scoped_lock lock(mutex_);
    if (known_.empty() || (!has_changed && start < next_renewal_)) return;
    for (const auto& [name, known] : known_) roles.insert(known.login.role);
  }
  const Rows rows = home.query("SELECT * FROM shoal.login WHERE role = ANY ($1)",
                               {fmt::format("{{{}}}", fmt::join(roles, ","))});
  const std::scoped_lock lock(mutex_);
  erase_if(known_, [&roles](const auto& entry) { return roles.contains(entry.second.login.role); });
  for (const Row& row : rows) known_.insert_or_assign(*row[0], Known(row));
  next_renewal_ = start + kRestPerRenewal * (Clock::now() - start);
}

}  // namespace shoal::metastore
