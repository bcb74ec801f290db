# `cmake --install`, and the .deb that scripts/package builds.
include(GNUInstallDirs)

configure_file(packaging/shoal.1.in shoal.1 @ONLY)
file(ARCHIVE_CREATE OUTPUT ${PROJECT_BINARY_DIR}/shoal.1.gz PATHS ${PROJECT_BINARY_DIR}/shoal.1
  FORMAT raw COMPRESSION GZip)

install(TARGETS shoal)
install(FILES ${PROJECT_BINARY_DIR}/shoal.1.gz DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES packaging/shoal.service DESTINATION lib/systemd/system)
install(FILES README.md CHANGELOG.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(FILES examples/alerts.yml examples/shop.sql DESTINATION ${CMAKE_INSTALL_DOCDIR}/examples)

# Only on request: these lie outside the prefix, and would replace an administrator's own.
install(FILES packaging/shoal.toml DESTINATION /etc/shoal COMPONENT config EXCLUDE_FROM_ALL)
install(FILES packaging/environment DESTINATION /etc/shoal COMPONENT config EXCLUDE_FROM_ALL
  PERMISSIONS OWNER_READ OWNER_WRITE)

set(CPACK_GENERATOR DEB)
set(CPACK_INSTALL_CMAKE_PROJECTS
  ${PROJECT_BINARY_DIR} shoal ALL /
  ${PROJECT_BINARY_DIR} shoal config /)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
  OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Shoal developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sharding router for PostgreSQL")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Shoal makes many PostgreSQL servers work as one database.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION database)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# A router runs pg_dump to give a new shard the schema. Only `shoal local` needs a server.
set(CPACK_DEBIAN_PACKAGE_DEPENDS postgresql-client)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS postgresql)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA conffiles postinst postrm prerm)
list(TRANSFORM CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA PREPEND ${PROJECT_SOURCE_DIR}/packaging/debian/)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
