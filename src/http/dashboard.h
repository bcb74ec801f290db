#pragma once

#include "frontend/router.h"
#include "http/server.h"
#include "http/sessions.h"

namespace shoal::http {

// The calls under /api/, which web/api.js makes.
class Dashboard {
 public:
  Dashboard(const frontend::Router& router, catalog::Control& control)
      : router_(router), control_(control) {}

  Reply reply(const Request& request);
  // Call now and then.
  void tidy_up();

 private:
  class Visit;

  Response log_in(const Request& request, const std::stop_token& stop);

  const frontend::Router& router_;
  catalog::Control& control_;
  Sessions sessions_;
};

}  // namespace shoal::http
