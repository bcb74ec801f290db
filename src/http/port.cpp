#include "http/port.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "http/assets.h"
#include "http/dashboard.h"
#include "http/health.h"
#include "http/metrics.h"

namespace shoal::http {
namespace {

bool is_ip_address(const std::string& name) {
  in6_addr ignored{};
  return inet_pton(AF_INET, name.c_str(), &ignored) == 1 ||
         inet_pton(AF_INET6, name.c_str(), &ignored) == 1;
}

// Another site can point a name of its own at this port, but has no certificate for that name here.
void require_known_host(const Request& request, const frontend::Config& config) {
  const std::string_view host = request.header("host");
  const std::string name = lowercase(host.starts_with('[') ? host.substr(1, host.find(']') - 1)
                                                           : host.substr(0, host.find(':')));
  if (request.is_encrypted || is_ip_address(name) || name == "localhost" ||
      name == lowercase(config.http->host) || std::ranges::count(config.http_hosts, name) > 0) {
    return;
  }
  throw Refusal(421, Error("42501", "the router does not go by the name in this request's Host")
                         .hint("Use its IP address, or add the name to http_hosts."));
}

Response plain_text(unsigned status, std::string text) {
  return {status, "text/plain; charset=utf-8", std::move(text)};
}

}  // namespace

struct Port::State {
  State(const frontend::Router& own_router, metastore::Membership& own_membership,
        net::Socket listener)
      : router(own_router),
        membership(own_membership),
        number(listener.port()),
        server(std::move(listener), {[this](const Request& request) { return reply(request); },
                                     [this] { return router.tls(); }}) {}

  Reply reply(const Request& request) {
    const bool reads = request.method == "GET";
    if (reads && request.path == "/healthz") return plain_text(200, "ok\n");
    if (reads && request.path == "/readyz") return readiness();
    require_known_host(request, *router.config());
    if (request.path.starts_with("/api/")) return dashboard.reply(request);
    if (reads && request.path == "/metrics") {
      return Response{200, "text/plain; version=0.0.4; charset=utf-8",
                      metrics_page(router, membership, gauges)};
    }
    if (auto asset = find_asset(request.path); asset && reads) return std::move(*asset);
    return plain_text(404, "not found\n");
  }

  // One dead shard is dead for all routers, and must not take them all out of service.
  Response readiness() const {
    if (router.draining()) return plain_text(503, "draining\n");
    if (std::ranges::none_of(health_of(membership), &ShardHealth::is_up))
      return plain_text(503, "no shard answers\n");
    return plain_text(200, "ready\n");
  }

  const frontend::Router& router;
  metastore::Membership& membership;
  const std::uint16_t number;
  const CatalogGauges gauges{membership};
  Dashboard dashboard{router, membership};
  const Server server;
};

Port::Port(const frontend::Router& router, metastore::Membership& membership) {
  const frontend::ListenAddress address = router.config()->http.value();
  state_ =
      std::make_unique<State>(router, membership, net::Socket::listen(address.host, address.port));
}

Port::~Port() = default;

std::string Port::url() const {
  const std::string host = state_->router.config()->http->host;
  return fmt::format("{}://{}:{}/", state_->router.tls() ? "https" : "http",
                     host.find(':') != std::string::npos ? '[' + host + ']' : host, state_->number);
}

void Port::tidy_up() {
  state_->dashboard.tidy_up();
}

}  // namespace shoal::http
