#pragma once

#include <string>

#include "frontend/router.h"
#include "http/catalog_gauges.h"

namespace shoal::http {

// The page at /metrics. It asks no server.
std::string metrics_page(const frontend::Router& router, const catalog::Control& control,
                         const CatalogGauges& gauges);

}  // namespace shoal::http
