cmake_minimum_required(VERSION 3.25)
project(junco VERSION 0.1.0 LANGUAGES CXX)

option(JUNCO_CLI "Build the junco command and the example" ON)
option(JUNCO_PYTHON "Build the Python module" OFF)
option(JUNCO_TESTS "Build the C++ tests" OFF)
option(JUNCO_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

add_library(junco_options INTERFACE)
target_include_directories(junco_options INTERFACE include src)
# A product and a sum are fused only where the code says so; otherwise integer results would depend on the CPU.
target_compile_options(junco_options INTERFACE
  -ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-missing-field-initializers)

if(JUNCO_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

include(cmake/kernels.cmake)

set(generated ${PROJECT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/tflite_generated.h
  COMMAND ${JUNCO_FLATC} --cpp --scoped-enums --gen-all --no-warnings -o ${generated}
          ${PROJECT_SOURCE_DIR}/src/formats/tflite/tflite.fbs
  DEPENDS src/formats/tflite/tflite.fbs src/formats/tflite/options.fbs)

file(GLOB_RECURSE core_sources CONFIGURE_DEPENDS
  src/base/*.cpp src/graph/*.cpp src/ops/*.cpp src/formats/*.cpp src/passes/*.cpp src/backends/*.cpp src/runtime/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "_kernels\\.cpp$")
add_library(junco_objects OBJECT ${core_sources} ${generated}/tflite_generated.h)
target_include_directories(junco_objects SYSTEM PRIVATE ${generated})
target_link_libraries(junco_objects PRIVATE junco_options junco_headers)

# The same objects twice: shared for users' programs, static for the command, the Python module and the tests.
add_library(junco SHARED $<TARGET_OBJECTS:junco_objects> ${JUNCO_KERNEL_OBJECTS})
add_library(junco_static STATIC $<TARGET_OBJECTS:junco_objects> ${JUNCO_KERNEL_OBJECTS})
add_library(junco::junco ALIAS junco)
set_target_properties(junco PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
foreach(library junco junco_static)
  target_compile_features(${library} PUBLIC cxx_std_20)
  target_include_directories(${library} PUBLIC
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(${library} PRIVATE Threads::Threads)
endforeach()

if(JUNCO_CLI)
  file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
  add_executable(junco_cli ${cli_sources})
  set_target_properties(junco_cli PROPERTIES OUTPUT_NAME junco)
  target_compile_definitions(junco_cli PRIVATE FMT_HEADER_ONLY JUNCO_VERSION="${PROJECT_VERSION}")
  target_link_libraries(junco_cli PRIVATE junco_static junco_options junco_cli_libraries)
  if(NOT SKBUILD)
    add_subdirectory(examples)
  endif()
endif()

if(JUNCO_PYTHON)
  find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
  find_package(nanobind CONFIG REQUIRED)
  nanobind_add_module(_junco NB_SUPPRESS_WARNINGS src/python/module.cpp)
  target_compile_definitions(_junco PRIVATE JUNCO_VERSION="${PROJECT_VERSION}")
  target_link_libraries(_junco PRIVATE junco_static junco_options)
endif()

if(JUNCO_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()

include(cmake/install.cmake)
