# Cross-builds the core, the tasks and the C library for other platforms. Sourced, from the repository's root, after
# setup.sh. docs/platforms.md says what each build is.

platforms=(windows musl macos)
platform_tools=build/platforms
# It has the libc++ of LLVM 18, as Android's NDK r27 does, so what that library lacks fails to build here.
zig_requirement=ziglang==0.13.0.post1

# Builds the source package $2 as a static library for the platform $1, with the CMake options that follow.
build_dependency() {
  local root=$PWD/$platform_tools/$1
  local folder=$root/build/$2
  [[ ! -f $folder/install_manifest.txt ]] || return 0
  cmake -S "$platform_tools/sources/$2" -B "$folder" -G Ninja -Wno-dev -Wno-deprecated --log-level=WARNING \
    --toolchain "$PWD/cmake/zig.cmake" --no-warn-unused-cli -DJUNCO_PLATFORM="$1" -DCMAKE_BUILD_TYPE=Release \
    -DCMAKE_{C,CXX}_FLAGS_RELEASE="-O1 -DNDEBUG -w" -DCMAKE_INSTALL_PREFIX="$root" -DCMAKE_INSTALL_LIBDIR=lib \
    -DCMAKE_{C,CXX}_VISIBILITY_PRESET=hidden -DCMAKE_POLICY_DEFAULT_CMP0063=NEW \
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_POLICY_VERSION_MINIMUM=3.5 -DBUILD_SHARED_LIBS=OFF "${@:3}" >&2
  cmake --build "$folder" --parallel "$(nproc)" >&2
  cmake --install "$folder" >/dev/null
}

# Debian's copy of zlib lacks files that its own build needs for Windows, so its sources are compiled directly.
build_zlib() {
  local root=$PWD/$platform_tools/$1 source=$PWD/$platform_tools/sources/zlib name
  [[ ! -f $root/lib/libz.a ]] || return 0
  mkdir -p "$root/build/zlib"
  cp "$source"/{zlib,zconf}.h "$root/include"
  # On macOS, zlib would otherwise define fdopen away.
  for name in adler32 crc32 deflate inffast inflate inftrees trees zutil; do
    "$root/bin/cc" -w -fvisibility=hidden -Dfdopen=fdopen -c "$source/$name.c" -o "$root/build/zlib/$name.o"
  done
  "$root/bin/ar" rcs "$root/lib/libz.a" "$root/build/zlib"/*.o
}

# These libraries are only headers, which serve every platform. The rest of /usr/include must stay out of sight.
link_headers() {
  local folder=$platform_tools/$1/include library
  mkdir -p "$folder"
  for library in flatbuffers fmt nlohmann protozero vulkan vk_video; do
    ln -sfn "/usr/include/$library" "$folder/$library"
  done
}

# Installs zig, and puts the libraries that Junco needs on the platform $1 in build/platforms/$1.
need_platform() {
  need_packages "${build_packages[@]}" "${python_packages[@]}" dpkg-dev:dpkg-source
  if [[ ! -x $platform_tools/zig/ziglang/zig ]]; then
    /usr/bin/python3 -m venv "$platform_tools/venv"
    "$platform_tools/venv/bin/pip" install --quiet --no-compile --target "$platform_tools/zig" "$zig_requirement" >&2
  fi
  [[ -d $platform_tools/sources ]] ||
    unpack_sources "$(repositories deb-src)" "$platform_tools/sources" libzip yaml-cpp zlib
  link_headers "$1"
  build_dependency "$1" yaml-cpp -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0 \
    -DYAML_CPP_BUILD_{CONTRIB,TESTS,TOOLS}=OFF
  build_zlib "$1"
  build_dependency "$1" libzip -DBUILD_{DOC,EXAMPLES,REGRESS,TOOLS}=OFF -DCMAKE_C_FLAGS=-Wno-incompatible-function-pointer-types \
    -DENABLE_{BZIP2,COMMONCRYPTO,GNUTLS,LZMA,MBEDTLS,OPENSSL,WINDOWS_CRYPTO,ZSTD}=OFF
}

# Builds Junco for the platform $1, in build/$1.
build_platform() {
  if [[ $1 != android ]]; then
    need_platform "$1"
  elif [[ -f ${ANDROID_NDK_HOME:-}/build/cmake/android.toolchain.cmake ]]; then
    need_packages "${build_packages[@]}"
    link_headers android
  else
    echo "Set ANDROID_NDK_HOME to the folder of Android's NDK, r27 or later." >&2
    exit 1
  fi
  build_preset "$@"
}

# The same, with the programs that the tests run, and what runs and inspects them.
build_platform_tests() {
  need_packages wine:wine wine64:wine musl:musl-ldd llvm-22:llvm-nm-22
  build_platform "$1" all run_c_api run_cpp_api
}

# ./run platforms [PLATFORM...]
run_platforms() {
  local platform
  for platform in "${@:-${platforms[@]}}"; do
    if [[ " ${platforms[*]} android " != *" $platform "* ]]; then
      echo "There is no platform '$platform'. Choose from: ${platforms[*]} android" >&2
      exit 2
    fi
    build_platform "$platform"
    echo "Built for $platform in build/$platform"
  done
}
