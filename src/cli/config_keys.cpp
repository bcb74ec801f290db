#include "cli/config_file.h"
#include "cli/config_key.h"

namespace shoal::cli {

std::span<const ConfigKey> config_keys() {
  using frontend::Config;
  static const std::vector<ConfigKey> keys{
      text_key("listen", &Config::listen, parse_listen_address).needing_restart(),
      number_key("threads", &Config::threads, 0, 1024).needing_restart(),
      number_key("pool_size", &Config::pool_size, 1, 10'000),
      seconds_key("pool_timeout", &Config::pool_timeout),
      number_key("max_waiting", &Config::max_waiting, 1, 1'000'000),
      number_key("max_clients", &Config::max_clients, 1, 1'000'000),
      number_key("max_logins", &Config::max_logins, 1, 100'000),
      seconds_key("drain_timeout", &Config::drain_timeout, 0),
      seconds_key("idle_timeout", &Config::idle_timeout),
      seconds_key("failover_timeout", &Config::failover_timeout),
      number_key("max_replica_lag", &Config::max_replica_lag, 1, 60),
      seconds_key("login_timeout", &Config::login_timeout),
      path_key("tls_certificate", &Config::tls_certificate),
      path_key("tls_key", &Config::tls_key),
      flag_key("tls_required", &Config::tls_required),
      text_key("login_rules", &Config::login_rules, frontend::parse_login_rules),
  };
  return keys;
}

}  // namespace shoal::cli
