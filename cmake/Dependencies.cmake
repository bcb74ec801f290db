find_package(Boost 1.81 REQUIRED CONFIG)
find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)
find_package(GTest REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(PostgreSQL REQUIRED)
find_package(spdlog REQUIRED)
find_package(Threads REQUIRED)
find_package(tomlplusplus REQUIRED)
pkg_check_modules(libuv REQUIRED IMPORTED_TARGET libuv)

# libpg_query's raw tree is laid out by the server headers of the same major version.
find_library(PG_QUERY_LIBRARY pg_query REQUIRED)
find_file(PG_QUERY_HEADER pg_query.h REQUIRED)
file(STRINGS ${PG_QUERY_HEADER} pg_major REGEX "define PG_MAJORVERSION ")
string(REGEX MATCH "[0-9]+" pg_major "${pg_major}")
find_path(PG_SERVER_HEADERS postgres.h PATHS /usr/include/postgresql/${pg_major}/server REQUIRED)
find_library(PG_COMMON_LIBRARY pgcommon_shlib PATHS /usr/lib/postgresql/${pg_major}/lib REQUIRED)
find_library(PG_PORT_LIBRARY pgport_shlib PATHS /usr/lib/postgresql/${pg_major}/lib REQUIRED)

add_library(pg_query INTERFACE)
target_include_directories(pg_query SYSTEM INTERFACE ${PG_SERVER_HEADERS})
target_link_libraries(pg_query INTERFACE ${PG_QUERY_LIBRARY})

# Hidden, or they would replace the functions of the same names inside libpg_query and libpq.
add_library(pgcommon INTERFACE)
target_include_directories(pgcommon SYSTEM INTERFACE ${PG_SERVER_HEADERS})
target_link_libraries(pgcommon INTERFACE ${PG_COMMON_LIBRARY} ${PG_PORT_LIBRARY})
target_link_options(pgcommon INTERFACE
  "LINKER:--exclude-libs,libpgcommon_shlib.a:libpgport_shlib.a")
