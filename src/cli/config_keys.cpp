#include <iterator>
#include <sstream>

#include "base/text.h"
#include "cli/config_file.h"
#include "cli/config_key.h"

namespace shoal::cli {
namespace {

std::vector<std::string> parse_host_names(const std::string& text) {
  if (text.find_first_of(",:/") != std::string::npos) {
    throw Error("22023", "http_hosts must be host names, with spaces between them")
        .hint("Leave out schemes, ports and commas.");
  }
  std::istringstream names(lowercase(text));
  return {std::istream_iterator<std::string>(names), {}};
}

bool is_json_format(const std::string& format) {
  if (format == "text" || format == "json") return format == "json";
  throw Error("22023", R"(log_format must be "text" or "json")");
}

}  // namespace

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
      text_key("http", &Config::http, parse_listen_address).needing_restart(),
      text_key("http_hosts", &Config::http_hosts, parse_host_names),
      seconds_key("http_session_timeout", &Config::http_session_timeout),
      text_key("log_format", &Config::logs_json, is_json_format),
  };
  return keys;
}

}  // namespace shoal::cli
