cmake_minimum_required(VERSION 3.25)
project(junco VERSION 0.1.0 LANGUAGES CXX)

include(CMakeDependentOption)
string(COMPARE EQUAL ${CMAKE_SYSTEM_NAME} Linux is_linux)
cmake_dependent_option(JUNCO_STATIC "Build static C++ libraries, and only the core and the tasks" OFF is_linux ON)
option(JUNCO_CPUINFO "Use the cpuinfo library, which knows the CPU's name and model" ${is_linux})
option(JUNCO_VISION "Build the vision tasks, and with shared libraries the media library" ON)
cmake_dependent_option(JUNCO_VIDEO "Build the video module, if FFmpeg is found" ON "JUNCO_VISION;NOT JUNCO_STATIC" OFF)
cmake_dependent_option(JUNCO_CLI "Build the junco command and the example" ON "JUNCO_VISION;NOT JUNCO_STATIC" OFF)
cmake_dependent_option(JUNCO_PYTHON "Build the Python modules" OFF "JUNCO_VISION;NOT JUNCO_STATIC" OFF)
cmake_dependent_option(JUNCO_TENSORFLOW "Build the module that reads TensorFlow's files and archives" ON "NOT JUNCO_STATIC" OFF)
option(JUNCO_VULKAN "Build the GPU back end, which needs glslc and Vulkan's headers" ON)
option(JUNCO_TESTS "Build the C++ tests" OFF)
option(JUNCO_FUZZ "Build the libFuzzer targets, which need clang" OFF)
set(JUNCO_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=")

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

if(JUNCO_STATIC)
  target_compile_definitions(junco_options INTERFACE JUNCO_STATIC)
endif()
if(WIN32)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR MSVC)
    message(FATAL_ERROR "On Windows Junco needs Clang for MinGW, such as zig's. MSVC cannot compile its vector kernels, and "
      "g++ does not align the stack for AVX there.")
  endif()
  target_compile_definitions(junco_options INTERFACE NOMINMAX WIN32_LEAN_AND_MEAN)
endif()

# Tests compile sooner at -O1 than at -O3. An unoptimised build stays so.
if(NOT CMAKE_CXX_FLAGS_RELEASE MATCHES -O0)
  set(test_optimization -O1)
endif()

if(JUNCO_SANITIZERS)
  add_compile_options(-fsanitize=${JUNCO_SANITIZERS} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${JUNCO_SANITIZERS})
endif()

if(JUNCO_FUZZ)
  set_source_files_properties(src/base/buffer.cpp src/backends/cpu/isa.cpp PROPERTIES COMPILE_DEFINITIONS JUNCO_FUZZ)
endif()

include(cmake/units.cmake)
include(cmake/kernels.cmake)
include(cmake/libraries.cmake)

if(NOT SKBUILD)
  add_subdirectory(src/litert/c_api)
endif()

if(JUNCO_CLI)
  include(cmake/command.cmake)
endif()

if(JUNCO_PYTHON)
  include(cmake/python.cmake)
endif()

if(JUNCO_TESTS OR JUNCO_FUZZ)
  add_subdirectory(tests/fuzz)
endif()

if(JUNCO_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

if(JUNCO_STATIC)
  add_subdirectory(tests/platform/programs EXCLUDE_FROM_ALL)
else()
  include(cmake/install.cmake)
endif()
