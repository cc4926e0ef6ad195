# Makes a sysroot for manylinux_2_28, with the libraries that the wheel holds, in build/manylinux/ARCH/root.
# Sourced by packages.sh. Each step runs once; remove build/manylinux to start again with Debian's latest updates.

manylinux=$PWD/build/manylinux

# The wheel holds code or data of these binary packages. Their static libraries are position-independent as they are.
bundled_packages=(
  libflatbuffers-dev libfmt-dev libprotozero-dev libcli11-dev nlohmann-json3-dev fonts-dejavu-core libvulkan-dev
  libcpuinfo0 libexif-dev libleveldb-dev libstb-dev libwebp-dev libstdc++-12-dev
)
# And it holds these, which are built from their source packages, without the parts that Junco does not use.
bundled_sources=(cpp-httplib lcms2 libarchive libisal libjpeg-turbo libpng1.6 libzip protobuf snappy yaml-cpp zeromq3)
# These are only built against.
linked_packages=(
  gcc-12-base libgcc-12-dev libstdc++6 libcpuinfo-dev zlib1g{,-dev} libtiff{6,-dev} libavif{15,-dev} libheif{1,-dev}
  libpango{-1.0-0,cairo-1.0-0,1.0-dev} libcairo2{,-dev} libglib2.0-{0,dev} libharfbuzz-dev
)

# once FILE COMMAND...: runs the command unless FILE records that it has run with the same arguments.
once() {
  [[ ! -f $1 || $(<"$1") != "${*:2}" ]] || return 0
  "${@:2}" >&2
  echo "${*:2}" >"$1"
}

# conda_packages NAME ARGUMENTS...: puts packages of conda-forge in build/manylinux/conda/NAME.
conda_packages() {
  mkdir -p "$manylinux/conda"
  once "$manylinux/conda/$1.done" micromamba create --yes --quiet --override-channels --channel conda-forge \
    --prefix "build/manylinux/conda/$1" "${@:2}"
}

# Writes a libstdc++ to link against, which has only the symbols that manylinux_2_28 allows: those of GCC 8. What is newer,
# such as std::filesystem, then comes from the static library, as with Red Hat's compilers in the manylinux images. So
# all of Junco shares the system's runtime, and with it exceptions, locales and streams.
make_old_libstdcxx() (
  local arch=$1 lib=$root/usr/lib/$1-linux-gnu
  cd "$root/usr/lib64"
  readelf --wide --dyn-syms --sym-base=10 "$lib/libstdc++.so.6" | awk '
    $7 != "UND" && split($8, name, "@@") == 2 && name[2] !~ /GLIBCXX_3.4.(2[5-9]|3[0-9])|CXXABI_1.3.1[2-9]/ {
      section = $4 == "TLS" ? ".tbss" : $4 == "OBJECT" ? ".bss" : ".text"
      type = $4 == "TLS" ? "tls_object" : $4 == "OBJECT" ? "object" : "function"
      size = section == ".text" ? 4 : $3
      printf ".section %s\n.balign 32\n.globl %s\n.type %s, %%%s\n.size %s, %d\n%s: .zero %d\n",
        section, name[1], name[1], type, name[1], size, name[1], size >"old.s"
      symbols[name[2]] = symbols[name[2]] name[1] "; "
    }
    END { for (version in symbols) print version " { " symbols[version] "};" >"old.map" }'
  "$arch-linux-gnu-gcc-12" -shared -nostdlib -Wa,--noexecstack old.s -Wl,--version-script=old.map,-soname,libstdc++.so.6 \
    -o libstdc++-8.so
  # The static library reads this variable of glibc 2.32, for which "false" is always safe.
  echo 'char __libc_single_threaded;' | "$arch-linux-gnu-gcc-12" -c -x c - -o single_threaded.o
  cp "../lib/gcc/$arch-linux-gnu/12/libstdc++.a" libstdc++-12.a
  "$arch-linux-gnu-ar" rs libstdc++-12.a single_threaded.o
  echo 'INPUT(libstdc++-8.so libstdc++-12.a)' >libstdc++.so
  rm old.s old.map single_threaded.o
  # These functions came with glibc 2.30.
  sed --in-place '/#define _GLIBCXX_USE_PTHREAD_.*_CLOCK/d' "../include/$arch-linux-gnu/c++/12/bits/c++config.h"
)

# Debian's own descriptions would need the packages of all that these libraries use in turn.
describe_library() {
  printf 'Name: %s\nDescription:\nVersion: %s\nLibs: %s\nCflags: %s\n' "$1" \
    "$(sed -n 's/^Version: //p' "$root"/usr/lib/*/pkgconfig/"$1".pc)" "$2" "${3:-}" >"$root/pkgconfig/$1.pc"
}

make_root() {
  local arch=$1 package triplet=$1-linux-gnu
  rm -rf "${manylinux:?}/$arch"
  mkdir -p "$manylinux/$arch"/{packages,root/pkgconfig}
  local -A debian_names=([x86_64]=amd64 [aarch64]=arm64)
  (cd "$manylinux/$arch/packages" && private_apt "$(repositories deb)" "${debian_names[$arch]}" download "${@:2}")
  for package in "$manylinux/$arch"/packages/*.deb; do dpkg-deb --extract "$package" "$root"; done

  conda_packages "glibc_$arch" --no-deps "sysroot_linux-${arch#x86_}=2.28" "kernel-headers_linux-${arch#x86_}=4.18"
  local glibc=$manylinux/conda/glibc_$arch/$arch-conda-linux-gnu/sysroot
  cp --archive "$glibc/lib64" "$root"
  cp --archive "$glibc"/usr/{include,lib64} "$root/usr"
  cp --archive "$root"/lib64/ld-* "$root/lib"
  ln --symbolic --force --relative "$root/lib/$triplet/libz.so.1" "$root/usr/lib/$triplet/libz.so"
  make_old_libstdcxx "$arch"
  "$venv/bin/python" scripts/lower_glibc.py "$(realpath "$root/usr/lib/$triplet/libcpuinfo.so")"
  # This becomes a shared library, and nothing else may link it.
  mv "$root/usr/lib/$triplet"/libexif{,_objects}.a
  # What LevelDB needs follows it on the linker's command line.
  echo 'INPUT(-l:libleveldb.a -lsnappy)' >"$root/usr/lib/$triplet/libleveldb.so"

  describe_library libtiff-4 -ltiff
  describe_library libavif -lavif
  describe_library libheif -lheif
  describe_library pangocairo '-lpangocairo-1.0 -lpango-1.0 -lcairo -lgobject-2.0 -lglib-2.0' \
    "$(echo -I/usr/include/{pango-1.0,cairo,harfbuzz,glib-2.0} "-I/usr/lib/$triplet/glib-2.0/include")"
}

# build_library ARCH SOURCE TARGET HEADERS OPTIONS...: builds one target of a CMake project, and copies its static library
# and the HEADERS to the sysroot. Many projects would build a second variant and their tools in order to install.
build_library() {
  local arch=$1 source=$2 build=$manylinux/$1/build/${2##*/} header
  echo "Building ${source##*/} for $arch"
  cmake -S "$source" -B "$build" -G Ninja --toolchain "$PWD/cmake/manylinux/toolchain.cmake" -DJUNCO_ARCH="$arch" \
    -DCMAKE_BUILD_TYPE=Release -DCMAKE_{C,CXX}_FLAGS_RELEASE='-O2 -DNDEBUG -ffunction-sections -fstack-protector-strong' \
    -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DBUILD_SHARED_LIBS=OFF -DCMAKE_INSTALL_PREFIX="$root/usr" \
    -DCMAKE_FIND_ROOT_PATH_MODE_PACKAGE=ONLY "${@:5}" >"$build.log" 2>&1 &&
    cmake --build "$build" --parallel "$(nproc)" --target "$3" >>"$build.log" 2>&1 || { tail -40 "$build.log" && exit 1; }
  find "$build" -name 'lib*.a' -exec cp {} "$root/usr/lib" \;
  for header in $4; do
    find "$source" "$build" -path "*/$header" -prune -exec cp --recursive --preserve=timestamps {} "$root/usr/include" \;
  done
}

# library ARCH NAME TARGET HEADERS OPTIONS...: the same, once, for one of the source packages.
library() {
  mkdir -p "$manylinux/$1/build"
  once "$manylinux/$1/build/$2.done" build_library "$1" "build/manylinux/sources/$2" "${@:3}"
}

# Sets `root` to the sysroot for an architecture, and makes it if it is not there.
need_manylinux_root() {
  local arch=$1
  root=$manylinux/$arch/root
  mkdir -p "$manylinux"
  once "$manylinux/sources.done" unpack_sources "$(repositories deb-src)" build/manylinux/sources "${bundled_sources[@]}"
  once "$manylinux/$arch/done" make_root "$arch" "${bundled_packages[@]}" "${linked_packages[@]}"
  library "$arch" libjpeg-turbo jpeg-static 'jpeglib.h jconfig.h jmorecfg.h jerror.h' -DREQUIRE_SIMD=ON
  library "$arch" libpng1.6 png_static 'png.h pngconf.h pnglibconf.h' -DPNG_SHARED=OFF -DPNG_ARM_NEON=on
  ln --symbolic --force libpng16.a "$root/usr/lib/libpng.a"
  library "$arch" libzip zip 'lib/zip.h libzip/zipconf.h' -DENABLE_{GNUTLS,MBEDTLS,OPENSSL,BZIP2,LZMA}=OFF \
    -DBUILD_{TOOLS,REGRESS,EXAMPLES,DOC}=OFF
  library "$arch" libarchive archive_static 'archive.h archive_entry.h' -DLIBMD_FOUND=OFF \
    -DENABLE_{OPENSSL,LIBB2,LZ4,LZMA,ZSTD,BZip2,LIBXML2,EXPAT,PCREPOSIX,ACL,XATTR,TAR,CPIO,CAT,TEST,WERROR}=OFF
  library "$arch" snappy snappy-static '' -DBUILD_SHARED_LIBS=ON -DSNAPPY_BUILD_{TESTS,BENCHMARKS}=OFF
  library "$arch" yaml-cpp yaml-cpp include/yaml-cpp -DYAML_CPP_BUILD_{TESTS,TOOLS,CONTRIB}=OFF -DCMAKE_UNITY_BUILD=ON \
    -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
  # When it is cross-compiled, libzmq cannot try what every Linux has.
  library "$arch" zeromq3 libzmq-static include/zmq.h -DENABLE_{CURVE,DRAFTS,WS,CPACK}=OFF \
    -D{BUILD_SHARED,BUILD_TESTS,WITH_DOCS,WITH_LIBSODIUM,WITH_LIBBSD,WITH_TLS}=OFF \
    -DZMQ_HAVE_{{SOCK,O,EVENTFD}_CLOEXEC,SO_KEEPALIVE,TCP_KEEP{CNT,IDLE,INTVL},GETRANDOM}=ON
  once "$manylinux/$arch/build/manylinux.done" build_library "$arch" cmake/manylinux install '' -DCMAKE_INSTALL_LIBDIR=lib
}
