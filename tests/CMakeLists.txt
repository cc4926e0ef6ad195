if(CMAKE_CROSSCOMPILING)
  # Debian's googletest package holds the sources.
  enable_language(C)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  set(INSTALL_GTEST OFF CACHE BOOL "")
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
  set_target_properties(gtest gtest_main PROPERTIES COMPILE_WARNING_AS_ERROR OFF)
else()
  find_package(GTest REQUIRED)
endif()

# Test doubles of vendors' libraries, which Junco loads as it would the real ones.
file(GLOB doubles CONFIGURE_DEPENDS fakes/*.cmake)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fakes)
foreach(double ${doubles})
  include(${double})
endforeach()
get_directory_property(double_targets BUILDSYSTEM_TARGETS)

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
list(FILTER test_sources EXCLUDE REGEX "/tests/(fakes/[^/]*/|fuzz/|platform/programs/)")
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set_source_files_properties(fakes/amx_double.cpp fakes/avxvnni_double.cpp PROPERTIES
    COMPILE_OPTIONS "-mavx2;-mfma;-fno-strict-aliasing;-fno-sanitize=all;-w;-O1" SKIP_PRECOMPILE_HEADERS ON)
else()
  list(FILTER test_sources EXCLUDE REGEX "amx_(double|test)|avxvnni_double")
endif()
if(NOT JUNCO_VISION)
  list(FILTER test_sources EXCLUDE REGEX "/tests/vision/")
endif()
if(NOT JUNCO_VULKAN)
  list(FILTER test_sources EXCLUDE REGEX "/tests/(backends|vision)/vulkan/")
endif()
add_executable(junco_tests ${test_sources} fuzz/fuzz_test.cpp)
if(JUNCO_VISION)
  target_link_libraries(junco_tests PRIVATE junco_media_objects junco_vision_objects)
endif()
target_include_directories(junco_tests PRIVATE .)
target_compile_definitions(junco_tests PRIVATE JUNCO_EXAMPLE="${PROJECT_SOURCE_DIR}/examples/shapes/model.tflite")
set_source_files_properties(backends/nnapi_test.cpp runtime/devices_test.cpp PROPERTIES
  COMPILE_DEFINITIONS JUNCO_DOUBLES="${CMAKE_LIBRARY_OUTPUT_DIRECTORY}")
if(JUNCO_SANITIZERS MATCHES address)
  # It replaces operator new, whose caller tells LeakSanitizer whose leak it is.
  set_source_files_properties(runtime/dynamic_test.cpp PROPERTIES COMPILE_OPTIONS -fno-omit-frame-pointer)
endif()
target_compile_options(junco_tests PRIVATE ${test_optimization})
target_link_libraries(junco_tests PRIVATE junco_fuzz_targets junco_static junco_options junco_headers GTest::gtest_main)
junco_compile_by_folder(junco_tests <gtest/gtest.h> <random>)
junco_uses_modules(junco_tests tensorflow)
add_dependencies(junco_tests ${double_targets})
# A sanitizer calls dlopen from its own library, where only the older kind of run path still applies.
target_link_options(junco_tests PRIVATE LINKER:--disable-new-dtags)

include(GoogleTest)
gtest_discover_tests(junco_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)

if(JUNCO_VULKAN)
  # The kernels' property tests again, on the GPU. Each graph needs its shaders compiled, so few seeds are tried.
  add_test(NAME Vulkan.PropertySuite
    COMMAND junco_tests --gtest_filter=Conv.*:MatMul.*:Tiling.*:Signal.*:Elementwise.*:Rows.*:Pool.*:Reduce.*:Resize.*:Movement.*:Views.*)
  set_tests_properties(Vulkan.PropertySuite PROPERTIES ENVIRONMENT JUNCO_GPU_SEEDS=3)
endif()
