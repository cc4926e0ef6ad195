if(CMAKE_CROSSCOMPILING)
  # Debian's googletest package holds the sources.
  enable_language(C)
  set(BUILD_GMOCK OFF CACHE BOOL "")
  set(INSTALL_GTEST OFF CACHE BOOL "")
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL SYSTEM)
else()
  find_package(GTest REQUIRED)
endif()

file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS *.cpp)
add_executable(junco_tests ${test_sources})
target_include_directories(junco_tests PRIVATE .)
target_compile_definitions(junco_tests PRIVATE JUNCO_EXAMPLE="${PROJECT_SOURCE_DIR}/examples/shapes/model.tflite")
target_compile_options(junco_tests PRIVATE -O1)
target_link_libraries(junco_tests PRIVATE junco_static junco_options junco_headers GTest::gtest_main)

include(GoogleTest)
gtest_discover_tests(junco_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
