#include "http/message.h"

#include <sstream>

#include "base/log.h"
#include "http/json.h"

namespace shoal::http {
namespace {

unsigned status_of(const Error& error) {
  const std::string_view kind = error.sqlstate().substr(0, 2);
  if ((kind == "08" && error.sqlstate() != "08P01") || kind == "53" || kind == "57") return 503;
  return error.sqlstate() == "42501" ? 403 : 400;
}

}  // namespace

std::string_view Request::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

std::string Request::cookie(std::string_view name) const {
  const std::string start = std::string(name) + '=';
  std::istringstream cookies{std::string(header("cookie"))};
  for (std::string pair; std::getline(cookies >> std::ws, pair, ';');) {
    if (pair.starts_with(start)) return pair.substr(start.size());
  }
  return "";
}

Json json_of(const Error& error) {
  return {{"code", error.sqlstate()},
          {"message", error.get('M')},
          {"detail", error.get('D')},
          {"hint", error.get('H')}};
}

Response json_response(const Json& body, unsigned status) {
  return {.status = status, .body = body.dump(-1, ' ', false, Json::error_handler_t::replace)};
}

Response response_to(const Refusal& refusal) {
  return json_response({{"error", json_of(refusal)}}, refusal.status);
}

Response response_to_failure() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return response_to(refusal);
  } catch (const Error& error) {
    return response_to({status_of(error), error});
  } catch (const std::exception& error) {
    log::warning(std::string("could not answer an HTTP request: ") + error.what());
    return response_to({500, Error("XX000", "internal error").hint("See the router's log.")});
  }
}

}  // namespace shoal::http
