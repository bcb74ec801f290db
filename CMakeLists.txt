cmake_minimum_required(VERSION 3.22)
project(shoal VERSION 0.2.0 LANGUAGES CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  message(FATAL_ERROR "GCC 12 miscompiles coroutines. Use Clang 16+ or GCC 13+.")
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra -Wshadow -Werror -Wno-missing-field-initializers)

include(cmake/Dependencies.cmake)
include(cmake/Layers.cmake)

# Most of a file's time in the compiler and in clang-tidy goes to its headers, so each layer is
# one unit. Files that include PostgreSQL's headers stay apart, with their macros.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
file(GLOB adapter src/sql/adapter/*.cpp)
set_source_files_properties(${adapter} src/auth/saslprep.cpp src/types/encoding.cpp src/types/key.cpp
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
# So that a change to the SQL compiles nothing else.
set_source_files_properties(src/metastore/scripts.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

# Pure: no I/O.
shoal_layer(base fmt::fmt spdlog::spdlog Boost::headers nlohmann_json::nlohmann_json)
shoal_layer(wire shoal_base)
shoal_layer(auth shoal_base OpenSSL::Crypto pgcommon)
target_link_libraries(shoal_auth PRIVATE PostgreSQL::PostgreSQL)  # For its parser of URLs.
shoal_layer(types shoal_base pgcommon)
shoal_layer(sql shoal_base pg_query)
shoal_layer(placement shoal_types)
shoal_layer(catalog shoal_placement shoal_sql nlohmann_json::nlohmann_json)
shoal_layer(copy shoal_placement)
shoal_layer(planner shoal_catalog shoal_copy shoal_auth)
shoal_layer(gather shoal_planner)
target_sources(gather_test PRIVATE tests/unit/planner/fixture.cpp tests/unit/planner/golden.cpp)

# Data path: one event loop a thread.
shoal_layer(net shoal_base PkgConfig::libuv OpenSSL::SSL Threads::Threads)
shoal_layer(backend shoal_net shoal_wire shoal_auth shoal_catalog)
shoal_layer(transaction shoal_backend)
shoal_layer(executor shoal_transaction shoal_gather nlohmann_json::nlohmann_json)
shoal_layer(frontend shoal_executor)

# Control: blocking, off the data path's threads.
shoal_layer(metastore shoal_catalog shoal_auth PostgreSQL::PostgreSQL Threads::Threads)
shoal_layer(changes shoal_metastore shoal_wire)
shoal_layer(mirror shoal_changes shoal_copy)
shoal_layer(jobs shoal_mirror)
shoal_layer(doctor shoal_metastore)
shoal_layer(http shoal_frontend shoal_metastore)
shoal_embed_site(web)
target_compile_definitions(shoal_http PRIVATE SHOAL_VERSION="${PROJECT_VERSION}")
shoal_layer(advisor shoal_metastore shoal_gather)

# Program.
shoal_layer(cli shoal_advisor shoal_doctor shoal_http shoal_jobs CLI11::CLI11
  tomlplusplus::tomlplusplus)
target_compile_definitions(shoal_cli PRIVATE SHOAL_VERSION="${PROJECT_VERSION}")
add_executable(shoal src/main.cpp)
target_link_libraries(shoal PRIVATE shoal_cli)

# The same program with a later catalog, for the test of rolling upgrades.
add_executable(shoal_next src/main.cpp tests/next_release/scripts.cpp)
set_target_properties(shoal_next PROPERTIES UNITY_BUILD OFF)
target_include_directories(shoal_next PRIVATE ${PROJECT_BINARY_DIR}/embedded)
target_link_libraries(shoal_next PRIVATE shoal_cli)

add_executable(routing_bench EXCLUDE_FROM_ALL bench/routing.cpp tests/unit/planner/fixture.cpp)
target_include_directories(routing_bench PRIVATE tests/unit)
target_link_libraries(routing_bench PRIVATE shoal_planner)

include(cmake/Packaging.cmake)
