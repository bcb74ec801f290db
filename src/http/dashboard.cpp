#include "http/dashboard.h"

#include <fmt/core.h>

#include "base/log.h"
#include "frontend/admission.h"
#include "http/health.h"
#include "http/inquiry.h"
#include "metastore/front_door.h"
#include "net/network.h"

namespace shoal::http {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kOwnPath = " -c search_path=pg_catalog,pg_temp";
constexpr auto kReadingLimit = 10s, kActionLimit = 45s;

// libpq would cut the text off at a NUL, and would take an empty role or password for a request to
// use the router's own.
std::string field_of(const Request& request, const std::string& name) {
  const Json body = Json::parse(request.body, nullptr, false);
  const auto found = body.find(name);
  std::string text = found != body.end() && found->is_string() ? found->get<std::string>() : "";
  if (text.empty() || text.find('\0') != std::string::npos)
    throw Error("22023", fmt::format("the request needs a \"{}\": text without a NUL", name));
  return text;
}

// A proxy may have taken TLS off.
void require_own_origin(const Request& request) {
  const std::string host(request.header("host"));
  const std::string_view origin = request.header("origin");
  if (origin == "https://" + host || (!request.is_encrypted && origin == "http://" + host)) return;
  throw Error("42501", "the request does not come from the dashboard's own page")
      .hint("Its Origin must match its Host. A proxy must pass Host on unchanged.");
}

// A browser keeps one set of cookies for all ports of a host, and so for all its routers.
std::string cookie_name(const Request& request) {
  return fmt::format("shoal_{:x}", std::hash<std::string_view>()(request.header("host")));
}

std::string cookie_header(const Request& request, std::string_view value) {
  const bool is_secure = request.header("origin").starts_with("https:");
  return fmt::format("{}={}; HttpOnly; SameSite=Strict{}", cookie_name(request), value,
                     is_secure ? "; Secure" : "");
}

Json health_json(const std::vector<ShardHealth>& shards) {
  Json list = Json::array();
  for (const ShardHealth& shard : shards) {
    Json replicas = Json::array();
    for (const auto& [address, state, follows, lag] : shard.replicas)
      replicas.push_back(
          {{"address", address}, {"state", state}, {"lag_bytes", lag ? Json(*lag) : Json()}});
    list.push_back({{"name", shard.name}, {"is_up", shard.is_up}, {"replicas", replicas}});
  }
  return list;
}

}  // namespace

// One request of a session, on a thread that may wait.
class Dashboard::Visit {
 public:
  Visit(Dashboard& dashboard, const Request& request, Session& session, std::stop_token stop)
      : dashboard_(dashboard), request_(request), session_(session), stop_(std::move(stop)) {}

  metastore::Connection connect(std::chrono::seconds limit, std::string_view settings) const {
    const frontend::Router& router = dashboard_.router_;
    const metastore::FrontDoor door{router.config()->listen.host, router.port()};
    metastore::Address address = door.address_for(dashboard_.control_.snapshot()->database,
                                                  session_.role, session_.password);
    address.is_users = true;
    address.options["application_name"] = "shoal dashboard";
    address.options["client_encoding"] = "UTF8";
    address.options["options"] +=
        fmt::format(" -c statement_timeout={}s{}", limit.count(), settings);
    metastore::Connection connection(std::move(address), limit + 2s, stop_);
    connection.never_reconnect();
    return connection;
  }

  void check_origin() const {
    const auto config = dashboard_.router_.config();
    // A reload may have taken the certificate away.
    if (config->http_requires_tls() && !request_.is_encrypted)
      throw Error("28000", "this dashboard takes only TLS connections");
    frontend::check_origin(*config, session_.role, request_.peer, request_.is_encrypted);
  }

  void require_login() const {
    try {
      check_origin();
      const catalog::Login login = dashboard_.control_.find_login(session_.role);
      if (!login.can_login || !login.can_connect || login.verifier != session_.verifier)
        throw Error("28000", "the role can no longer log in with that password");
    } catch (const Error& error) {
      if (!error.sqlstate().starts_with("28")) throw;
      dashboard_.sessions_.end(session_);
      throw Refusal(401, error);
    }
  }

  Json overview() const {
    const std::vector<ShardHealth> health = health_of(dashboard_.control_);
    const catalog::Snapshot catalog = dashboard_.control_.snapshot();
    Json answer;
    if (health.front().is_up) {
      auto router = connect(kReadingLimit, kOwnPath);
      answer = read_overview(router);
      session_.may_see_shards = answer["shards"].contains("rows");
    } else {
      answer["error"] = json_of(Error("08006", "the home shard is down")
                                    .detail("It holds the figures and the jobs, so only the "
                                            "shards' health is current."));
    }
    if (session_.may_see_shards) answer["health"] = health_json(health);
    answer["role"] = session_.role;
    answer["database"] = catalog->database;
    answer["map_version"] = fmt::format("{}.{}", catalog->version, catalog->epoch);
    return answer;
  }

  Json map() const {
    auto router = connect(kReadingLimit, kOwnPath);
    return read_map(router);
  }

  Json job() const {
    const std::string action = field_of(request_, "action"), id = field_of(request_, "job");
    auto router = connect(kActionLimit, kOwnPath);
    control_job(router, action, id);
    log::info(fmt::format("role {} called {} on job {} from the dashboard at {}",
                          Json(session_.role).dump(), action, Json(id).dump(),
                          net::host_text(request_.peer)));
    return Json::object();
  }

  Json route() const {
    auto router = connect(kReadingLimit, "");
    return {{"route", find_route(router, field_of(request_, "statement"))}};
  }

 private:
  Dashboard& dashboard_;
  const Request& request_;
  Session& session_;
  std::stop_token stop_;
};

Reply Dashboard::reply(const Request& request) {
  const std::string call = request.method + ' ' + request.path;
  if (request.method != "GET") require_own_origin(request);
  if (call == "POST /api/login") {
    return Errand{"address " + net::host_text(request.peer),
                  [this, &request](const std::stop_token& stop) { return log_in(request, stop); }};
  }
  const auto session =
      sessions_.find(request.cookie(cookie_name(request)), request.header("shoal-token"),
                     router_.config()->http_session_timeout);
  if (!session) throw Refusal(401, Error("28000", "the session has ended").hint("Log in again."));
  if (call == "POST /api/logout") {
    sessions_.end(*session);
    return Response{};  // Deleting the cookie could hit that of a login which answered sooner.
  }
  static const std::map<std::string, Json (Visit::*)() const> calls{
      {"GET /api/overview", &Visit::overview},
      {"GET /api/map", &Visit::map},
      {"POST /api/job", &Visit::job},
      {"POST /api/route", &Visit::route}};
  const auto found = calls.find(call);
  if (found == calls.end()) throw Refusal(404, Error("42704", "there is no such call"));
  return Errand{"role " + session->role, [=, this, &request](const std::stop_token& stop) {
                  const Visit visit(*this, request, *session, stop);
                  visit.require_login();
                  return json_response((visit.*found->second)());
                }};
}

void Dashboard::tidy_up() {
  sessions_.end_expired(router_.config()->http_session_timeout);
}

Response Dashboard::log_in(const Request& request, const std::stop_token& stop) {
  const auto session = std::make_shared<Session>();
  session->role = field_of(request, "role");
  session->password = field_of(request, "password");
  const Visit visit(*this, request, *session, stop);
  try {
    visit.check_origin();
    session->verifier = control_.find_login(session->role).verifier;
    visit.connect(kReadingLimit, kOwnPath).run("");
  } catch (Error& error) {
    // libpq gives the router's refusal only as words, after some of its own.
    constexpr std::string_view kFatal = "FATAL:  ";
    const std::string words = error.what();
    if (const auto at = words.find(kFatal); at != std::string::npos)
      error = Error("28000", words.substr(at + kFatal.size()));
    if (!error.sqlstate().starts_with("28")) throw;
    log::warning(fmt::format("refused a login to the dashboard from {}: {}",
                             net::host_text(request.peer), json_response(error.what()).body));
    throw Refusal(401, error);
  }
  sessions_.add(session);
  Response response = json_response({{"token", session->token}});
  response.cookie = cookie_header(request, session->cookie);
  return response;
}

}  // namespace shoal::http
