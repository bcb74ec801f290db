enable_testing()

# Builds src/<name> as the library shoal_<name>, which may use only the libraries listed after it,
# and tests/unit/<name> as the program <name>_test.
function(shoal_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp src/${name}/*.h)
  add_library(shoal_${name} STATIC ${sources} ${PROJECT_SOURCE_DIR}/src/base/error.h)
  set_target_properties(shoal_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(shoal_${name} PUBLIC src PRIVATE ${PROJECT_BINARY_DIR}/embedded)
  target_link_libraries(shoal_${name} PUBLIC ${ARGN})

  # src/<name>/x.sql becomes "<name>/x.sql.inc", a string literal.
  file(GLOB_RECURSE scripts CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/${name}/*.sql)
  foreach(script IN LISTS scripts)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/${script})
    file(READ src/${script} text)
    file(CONFIGURE OUTPUT embedded/${script}.inc CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  endforeach()

  # src/<name>/x.list, which names scripts beside it, becomes "<name>/x.list.inc": their literals.
  file(GLOB_RECURSE lists CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/src src/${name}/*.list)
  foreach(list IN LISTS lists)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS src/${list})
    file(STRINGS src/${list} listed REGEX "^[^#]")
    list(TRANSFORM listed REPLACE ".+" "#include \"\\0.inc\"\n")
    list(JOIN listed ",\n" text)
    file(CONFIGURE OUTPUT embedded/${list}.inc CONTENT "@text@" @ONLY)
  endforeach()

  file(GLOB_RECURSE tests CONFIGURE_DEPENDS tests/unit/${name}/*.cpp)
  if(tests)
    add_executable(${name}_test ${tests})
    target_include_directories(${name}_test PRIVATE tests/unit)
    target_compile_definitions(${name}_test PRIVATE TEST_DATA="${PROJECT_SOURCE_DIR}/tests/unit")
    target_link_libraries(${name}_test PRIVATE shoal_${name} GTest::gtest_main)
    add_test(NAME ${name} COMMAND ${name}_test)
  endif()
endfunction()

# The files of a folder become "<folder>.inc": a list of {"/name", "text"}.
function(shoal_embed_site folder)
  file(GLOB files CONFIGURE_DEPENDS ${folder}/*.css ${folder}/*.html ${folder}/*.js ${folder}/*.svg)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(path IN LISTS files)
    cmake_path(GET path FILENAME name)
    file(READ ${path} text)
    string(APPEND entries "{\"/${name}\", R\"embedded(${text})embedded\"},\n")
  endforeach()
  file(CONFIGURE OUTPUT embedded/${folder}.inc CONTENT "@entries@" @ONLY)
endfunction()
