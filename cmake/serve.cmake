# The module behind `junco serve`, and its systemd unit.

option(JUNCO_SERVE "Build the module for junco serve, if libzmq and cpp-httplib are found" ON)
if(NOT JUNCO_SERVE OR NOT CMAKE_SYSTEM_NAME STREQUAL "Linux")
  return()
endif()

find_path(JUNCO_ZMQ_DIR zmq.h)
find_library(JUNCO_ZMQ_LIBRARY zmq)
find_path(JUNCO_HTTPLIB_DIR httplib.h)
if(NOT JUNCO_ZMQ_DIR OR NOT JUNCO_ZMQ_LIBRARY OR NOT JUNCO_HTTPLIB_DIR)
  message(WARNING "Junco is built without its server, which needs libzmq3-dev and libcpp-httplib-dev")
  return()
endif()

file(GLOB serve_sources CONFIGURE_DEPENDS src/serve/*.cpp)
add_library(junco_serve MODULE ${serve_sources})
target_include_directories(junco_serve SYSTEM PRIVATE ${JUNCO_ZMQ_DIR} ${JUNCO_HTTPLIB_DIR} ${JUNCO_JSON_DIR})
target_link_libraries(junco_serve PRIVATE junco_options junco_headers junco_support ${JUNCO_ZMQ_LIBRARY} Threads::Threads)
junco_compile_by_folder(junco_serve)
if(NOT JUNCO_SANITIZERS)
  target_link_options(junco_serve PRIVATE LINKER:--no-undefined)
endif()

# cpp-httplib is one header, which needs no other library. Debian and Ubuntu split a shared library off it, and then
# the header needs the definitions that the library was compiled with.
file(STRINGS ${JUNCO_HTTPLIB_DIR}/httplib.h httplib_is_whole REGEX "^inline Server::Server\\(")
if(NOT httplib_is_whole)
  find_package(PkgConfig REQUIRED)
  pkg_check_modules(JUNCO_HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
  target_link_libraries(junco_serve PRIVATE PkgConfig::JUNCO_HTTPLIB)
endif()

if(NOT SKBUILD)
  # The prefix is not known before installation. systemd finds a bare command in /usr/local/bin and /usr/bin.
  install(FILES src/serve/junco.service DESTINATION lib/systemd/system)
endif()
