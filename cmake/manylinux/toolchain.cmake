# Compiles with Debian 12's g++ for manylinux_2_28, against the sysroot that scripts/manylinux.sh makes for JUNCO_ARCH.

set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES JUNCO_ARCH)
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${JUNCO_ARCH})
set(triplet ${JUNCO_ARCH}-linux-gnu)
set(CMAKE_C_COMPILER ${triplet}-gcc-12)
set(CMAKE_CXX_COMPILER ${triplet}-g++-12)

get_filename_component(CMAKE_SYSROOT ${CMAKE_CURRENT_LIST_DIR}/../../build/manylinux/${JUNCO_ARCH}/root ABSOLUTE)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_LIBRARY_ARCHITECTURE ${triplet})
set(ENV{PKG_CONFIG_LIBDIR} ${CMAKE_SYSROOT}/pkgconfig)
set(ENV{PKG_CONFIG_SYSROOT_DIR} ${CMAKE_SYSROOT})

# A cross compiler of Debian's reads its own glibc's headers before a sysroot's, so every folder is named.
set(usr ${CMAKE_SYSROOT}/usr)
set(c_headers "-isystem ${usr}/lib/gcc/${triplet}/12/include -isystem ${usr}/include/${triplet} -isystem ${usr}/include")
set(CMAKE_C_FLAGS_INIT "-nostdinc ${c_headers}")
set(CMAKE_CXX_FLAGS_INIT "-nostdinc -isystem ${usr}/include/c++/12 -isystem ${usr}/include/${triplet}/c++/12 ${c_headers}")

# A binary exports nothing of its static libraries, so they cannot clash with other copies in the process. The shared
# libraries in the sysroot were built for a newer glibc, and stand for those of the user's system.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-B${usr}/lib64 -L${usr}/lib64 -L${usr}/lib/${triplet} \
-Wl,--exclude-libs,ALL,--gc-sections,--allow-shlib-undefined")
endforeach()
# These are what the static libraries need. Before glibc 2.34, std::thread works only if libpthread is loaded.
set(CMAKE_C_STANDARD_LIBRARIES_INIT "-Wl,--as-needed -lz -lm -ldl -Wl,--push-state,--no-as-needed -lpthread -Wl,--pop-state")
set(CMAKE_CXX_STANDARD_LIBRARIES_INIT ${CMAKE_C_STANDARD_LIBRARIES_INIT})
