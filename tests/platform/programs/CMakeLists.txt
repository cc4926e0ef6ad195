# The programs that tests/project/test_platforms.py runs on other platforms. They lie beside the C library.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(run_c_api run_c_api.cpp)
target_link_libraries(run_c_api PRIVATE tensorflowlite_c)

if(JUNCO_VISION)
  add_executable(run_cpp_api run_cpp_api.cpp)
  # Without a shared library among them, zig would link musl statically, and then it could not load any.
  target_link_libraries(run_cpp_api PRIVATE junco::junco junco_options junco_headers junco_support tensorflowlite_c)
endif()
