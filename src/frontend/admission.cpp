#include "frontend/admission.h"

#include <fmt/core.h>

#include "base/error.h"

namespace shoal::frontend {
namespace {

constexpr std::string_view kDeputyPrefix = "shoal_deputy_";

void check_limit(int present, int limit, std::string_view kind, const std::string& name) {
  if (limit < 0 || present < limit) return;
  throw Error("53300", fmt::format("too many connections for {} \"{}\"", kind, name));
}

}  // namespace

void check_origin(const Config& config, const std::string& role, const net::Address& from,
                  bool is_tls) {
  if (!is_tls && config.requires_tls()) {
    throw Error("28000", "this router takes only TLS connections")
        .hint("Connect with sslmode=require.");
  }
  // A task's code could give its deputy a password, which would outlast that of its own role.
  if (role.starts_with(kDeputyPrefix)) {
    throw Error("28000", "only a router itself may log in as a deputy");
  }
  if (allows(config.login_rules, role, from, is_tls)) return;
  throw Error("28000", fmt::format(R"(no login rule admits host "{}", user "{}", {})",
                                   net::host_text(from), role, is_tls ? "with TLS" : "without TLS"))
      .hint("See login_rules in the router's config file.");
}

std::shared_ptr<void> Attendance::enter(const std::string& role, const std::string& database,
                                        const catalog::Login& login) {
  {
    const std::scoped_lock lock(mutex_);
    check_limit(by_role_[login.role], login.role_limit, "role", role);
    check_limit(total_, login.database_limit, "database", database);
    ++by_role_[login.role];
    ++total_;
  }
  return {nullptr, [this, oid = login.role](void*) {
            const std::scoped_lock lock(mutex_);
            if (--by_role_[oid] == 0) by_role_.erase(oid);
            --total_;
          }};
}

}  // namespace shoal::frontend
