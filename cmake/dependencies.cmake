find_package(Threads REQUIRED)

find_program(JUNCO_CCACHE ccache)
if(JUNCO_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # With paths made relative, pip's build finds the objects of ./run's in the cache.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} ${JUNCO_CCACHE})
endif()

# Everything is looked for before anything is reported, so that one message names all that is missing.
set(missing)
macro(junco_need command variable file package)
  cmake_language(CALL ${command} ${variable} ${file} ${ARGN})
  if(NOT ${variable})
    list(APPEND missing ${package})
  endif()
endmacro()

junco_need(find_program JUNCO_FLATC flatc flatbuffers-compiler)
junco_need(find_path JUNCO_FLATBUFFERS_DIR flatbuffers/flexbuffers.h libflatbuffers-dev)
junco_need(find_path JUNCO_FMT_DIR fmt/format.h libfmt-dev)
if(JUNCO_CLI)
  junco_need(find_path JUNCO_CLI11_DIR CLI/CLI.hpp libcli11-dev)
  junco_need(find_path JUNCO_JSON_DIR nlohmann/json.hpp nlohmann-json3-dev)
  junco_need(find_path JUNCO_ZIP_DIR zip.h libzip-dev)
  junco_need(find_library JUNCO_ZIP zip libzip-dev)
  if(NOT SKBUILD)
    junco_need(find_path JUNCO_STB_DIR stb/stb_image.h libstb-dev)
    junco_need(find_library JUNCO_STB stb libstb-dev)
  endif()
endif()
if(missing)
  list(REMOVE_DUPLICATES missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "Junco needs these packages (Debian's names): ${missing}\nOn Debian 12, ./run installs them.")
endif()

# The core uses only headers of these, so that it needs no library beyond the C and C++ runtimes.
add_library(junco_headers INTERFACE)
target_include_directories(junco_headers SYSTEM INTERFACE ${JUNCO_FLATBUFFERS_DIR} ${JUNCO_FMT_DIR})
set_source_files_properties(src/formats/tflite/custom_operators.cpp PROPERTIES
  COMPILE_DEFINITIONS FLATBUFFERS_LOCALE_INDEPENDENT=0)

if(JUNCO_CLI)
  add_library(junco_cli_libraries INTERFACE)
  target_include_directories(junco_cli_libraries SYSTEM INTERFACE ${JUNCO_CLI11_DIR} ${JUNCO_JSON_DIR} ${JUNCO_ZIP_DIR})
  target_link_libraries(junco_cli_libraries INTERFACE junco_headers ${JUNCO_ZIP})
endif()
