#pragma once

#include <nlohmann/json_fwd.hpp>

#include "catalog/catalog.h"

// Reads what metastore/sql/code.sql writes.
namespace shoal::catalog {

Routine load_routine(const nlohmann::json& row, const nlohmann::json& code, const Catalog& catalog);
Trigger load_trigger(const nlohmann::json& row);
Policy load_policy(const nlohmann::json& row);

}  // namespace shoal::catalog
