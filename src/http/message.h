#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "net/socket.h"

namespace shoal::http {

struct Request {
  // Empty if absent. `name` is in lower case.
  std::string_view header(const std::string& name) const;
  std::string cookie(std::string_view name) const;

  std::string method;  // HEAD counts as GET.
  std::string path;    // Without the query.
  std::map<std::string, std::string> headers;
  std::string body;
  net::Address peer;
  bool is_encrypted = false;
};

struct Response {
  unsigned status = 200;
  std::string_view type = "application/json";
  std::string body = "{}";
  std::string cookie;
};

// An error with the status to answer it with.
struct Refusal : Error {
  Refusal(unsigned http_status, Error error) : Error(std::move(error)), status(http_status) {}
  unsigned status;
};

// For the exception that is being handled.
Response response_to_failure();
Response response_to(const Refusal& refusal);

}  // namespace shoal::http
