# Compiles the sources of a folder as one unit. Parsing the standard headers and instantiating the same templates for each
# file would more than double the time of a build, and of clang-tidy. So a file's private names must be unique in its folder.

option(JUNCO_UNITY "Compile each folder as one unit; without it, a changed file is rebuilt sooner" ON)

# Sources that have flags of their own stay apart. Without unity, the standard headers and any further ones that are
# given here are precompiled.
function(junco_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${JUNCO_UNITY} UNITY_BUILD_MODE GROUP)
  # g++ takes the included sources for headers.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  if(NOT JUNCO_UNITY)
    target_precompile_headers(${target} PRIVATE
      <algorithm> <array> <chrono> <cmath> <deque> <filesystem> <functional> <map> <memory> <mutex> <numeric> <optional>
      <set> <span> <string> <vector> ${ARGN})
  endif()
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources INCLUDE REGEX "\\.cpp$")
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(RELATIVE_PATH source BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE folder)
    cmake_path(GET folder PARENT_PATH folder)
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
