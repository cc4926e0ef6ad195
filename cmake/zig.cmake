# Cross-compiles with zig, which has Clang, libc++ and the C headers of each system. JUNCO_PLATFORM names the target.
# scripts/platforms.sh puts zig in build/platforms, and builds the libraries that Junco needs there.
if(JUNCO_PLATFORM STREQUAL "windows")
  set(CMAKE_SYSTEM_NAME Windows)
  set(CMAKE_SYSTEM_PROCESSOR x86_64)
  set(zig_target x86_64-windows-gnu)
elseif(JUNCO_PLATFORM STREQUAL "macos")
  set(CMAKE_SYSTEM_NAME Darwin)
  set(CMAKE_SYSTEM_PROCESSOR arm64)
  set(zig_target aarch64-macos.11.0)
  set(CMAKE_SIZEOF_VOID_P 8)  # zig refuses a flag of the link by which CMake would find it.
  # Libraries get their final names when they are linked, so Apple's tool is never run.
  set(CMAKE_INSTALL_NAME_TOOL false)
  set(CMAKE_BUILD_WITH_INSTALL_NAME_DIR ON)
  set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
elseif(JUNCO_PLATFORM STREQUAL "musl")
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR x86_64)
  set(zig_target x86_64-linux-musl)
  set(zig_pic -fPIC)
else()
  message(FATAL_ERROR "JUNCO_PLATFORM must be windows, macos or musl, not '${JUNCO_PLATFORM}'")
endif()
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES JUNCO_PLATFORM)

cmake_path(SET zig_folder NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build/platforms)
set(CMAKE_FIND_ROOT_PATH ${zig_folder}/${JUNCO_PLATFORM})
set(CMAKE_PREFIX_PATH /)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)

# CMake and ccache want each tool to be one file.
function(junco_zig_tool variable tool)
  set(file ${CMAKE_FIND_ROOT_PATH}/bin/${tool})
  list(JOIN ARGN " " flags)
  file(CONFIGURE OUTPUT ${file} @ONLY CONTENT
    "#!/bin/sh\nZIG_GLOBAL_CACHE_DIR='@zig_folder@/cache' exec '@zig_folder@/zig/ziglang/zig' @tool@ @flags@ \"$@\"\n")
  file(CHMOD ${file} PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
  set(${variable} ${file} CACHE FILEPATH "")
endfunction()

# Unless it is told otherwise, zig adds debug information and sanitizers. It also builds libc++ anew for each set of
# flags that it links with, so every link gets the same ones.
set(zig_flags -target ${zig_target} -O2 -g0 -s -fno-lto -fno-sanitize=undefined ${zig_pic})
junco_zig_tool(CMAKE_C_COMPILER cc ${zig_flags})
junco_zig_tool(CMAKE_CXX_COMPILER c++ ${zig_flags})
junco_zig_tool(CMAKE_RC_COMPILER rc)
junco_zig_tool(CMAKE_AR ar)
junco_zig_tool(CMAKE_RANLIB ranlib)
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT -O2)
endforeach()
