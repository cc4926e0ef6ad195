# Builds the wheels and the Debian package, into build/dist. Sourced by ./run, after setup.sh.

dist=build/dist

# Junco's binaries hold code or data of these Debian packages, so their notices go into its Debian package.
embedded_packages=(
  libflatbuffers-dev libfmt-dev libprotozero-dev libcli11-dev nlohmann-json3-dev fonts-dejavu-core libcpp-httplib-dev
)

# Sets `stage` to a folder that goes when the script ends.
make_stage() {
  stage=$(mktemp -d)
  trap 'rm -rf "$stage"' EXIT
  mkdir -p $dist
}

# Copies the copyright files of Debian packages to a folder.
copy_notices() {
  local package
  for package in "${@:2}"; do
    install -D --mode=644 "/usr/share/doc/$package/copyright" "$1/$package.txt"
  done
}

# The wheel leaves these to the system. FFmpeg is 240 MB with all that it needs, and Debian's build is under the GPL.
# libheif brings x265 and libtiff brings JBIG-KIT, which are too. libavif brings three encoders, and Pango needs the
# system's fonts and their settings anyway.
system_libraries=('libav*' 'libsw*' 'libheif*' 'libtiff*' 'libpango*' 'libcairo*' 'libglib*' 'libgobject*')

# A module that is built for the first release of a major version works with the later ones.
ffmpeg_releases=(4.4 5.1 6.0 7.0 8.0 9.0)

# Adds to an unpacked wheel the notices of all that it holds, and the licences that those only refer to.
add_wheel_notices() {
  local folder package
  folder=$(echo "$1"/*.dist-info)/licenses/third-party
  mkdir "$folder"
  for package in "${bundled_packages[@]}"; do
    cp "$root/usr/share/doc/$package/copyright" "$folder/$package.txt"
    dpkg-deb --show --showformat='${Package} ${source:Package} ${source:Version}\n' "$root/../packages/$package"_*.deb
  done >"$folder/bundled.txt"
  for package in "${bundled_sources[@]}"; do
    cp "$manylinux/sources/$package/debian/copyright" "$folder/$package.txt"
    echo "$package $package $(cd "$manylinux/sources/$package" && dpkg-parsechangelog --show-field Version)"
  done >>"$folder/bundled.txt"
  cp "$manylinux"/backend/nanobind-*.dist-info/licenses/LICENSE "$folder/nanobind.txt"
  sed '/\*\//q' "$manylinux/backend/nanobind/ext/robin_map/include/tsl/robin_map.h" >"$folder/robin-map.txt"
  cp --recursive --dereference /usr/share/common-licenses "$folder"
}

# Fetches what does not depend on the architecture: headers, and the build backend that each Python runs.
need_wheel_tools() {
  local release
  for release in "${ffmpeg_releases[@]}"; do conda_packages "ffmpeg_$release" --no-deps "ffmpeg=$release"; done
  conda_packages libavif --no-deps libavif=1.0
  for release in 3.10 "$@"; do conda_packages "python_$release" "python=$release" pip; done
  # scikit-build-core starts afresh if it finds itself in another folder than the last time, so all share one copy.
  once "$manylinux/backend.done" build/manylinux/conda/python_3.10/bin/python -m pip install --quiet --upgrade \
    --root-user-action ignore --target build/manylinux/backend 'scikit-build-core~=1.2' 'nanobind~=3.1'
}

# Builds the wheel for an architecture and a Python. These share a folder, so only the bindings are compiled again.
build_wheel() {
  local arch=$1 python=$2 work=$stage/$1-$2 headers
  echo "Building the wheel for $arch and Python $python" >&2
  headers=$(printf "$manylinux/conda/ffmpeg_%s/include;" "${ffmpeg_releases[@]}")
  local settings=(
    build-dir="build/wheel_$arch" cmake.toolchain-file="$PWD/cmake/manylinux/toolchain.cmake"
    cmake.define.{JUNCO_ARCH="$arch",JUNCO_MANYLINUX=ON,JUNCO_FFMPEG_HEADERS="${headers%;}"}
    cmake.define.JUNCO_AVIF_16_HEADERS="$manylinux/conda/libavif/include"
  )
  # Python's headers are the same for both architectures, so the one that runs here builds for both.
  _PYTHON_HOST_PLATFORM=linux-$arch SETUPTOOLS_EXT_SUFFIX=.cpython-${python/./}-$arch-linux-gnu.so \
    PYTHONPATH=$manylinux/backend CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) "$manylinux/conda/python_$python/bin/python" -m pip \
    wheel --quiet --no-deps --no-build-isolation --wheel-dir "$work/plain" "${settings[@]/#/--config-settings=}" . >&2
  AUDITWHEEL_LD_LIBRARY_PATH=$root/usr/lib:$root/usr/lib/$arch-linux-gnu auditwheel repair \
    "${system_libraries[@]/#/--exclude=}" --zip-compression-level 0 --wheel-dir "$work/bundled" "$work"/plain/*.whl 2>&1 |
    sed '/^INFO:/d; /^Fixed-up/d' >&2
  # auditwheel cannot be asked for a tag of another architecture, but gives the oldest that the wheel meets.
  if [[ ! $(ls "$work/bundled") =~ manylinux_2_(17|2[0-8])_$arch ]]; then
    echo "$(ls "$work/bundled") needs more than manylinux_2_28 allows" >&2
    exit 1
  fi
  wheel tags --remove --platform-tag "manylinux_2_28_$arch" "$work"/bundled/*.whl >&2
  wheel unpack --dest "$work/unpacked" "$work"/bundled/*.whl >&2
  add_wheel_notices "$work"/unpacked/*
  wheel pack --dest-dir $dist "$work"/unpacked/* >&2
  realpath "$dist/$(basename "$work"/bundled/*.whl)"
}

run_wheel() {
  local word architectures=() pythons=() arch python
  for word; do
    case $word in
      x86_64 | aarch64) architectures+=("$word") ;;
      3.10 | 3.11 | 3.12) pythons+=("$word") ;;
      *) echo "./run wheel takes x86_64, aarch64, 3.10, 3.11 and 3.12 (for later ones too), not $word" >&2 && exit 2 ;;
    esac
  done
  ((${#architectures[@]})) || architectures=(x86_64 aarch64)
  ((${#pythons[@]})) || pythons=(3.10 3.11 3.12)
  if [[ $(source /etc/os-release && echo "$ID ${VERSION_ID:-} $(uname -m)") != "debian 12 x86_64" ]] ||
    ! command -v micromamba >/dev/null; then
    echo "./run wheel needs Debian 12 on x86-64 (a container will do), and micromamba in the PATH." \
      "To install Junco on this machine alone, see 'From source, with pip' in docs/install.md." >&2
    exit 1
  fi
  source scripts/manylinux.sh
  need_packages dpkg-dev:dpkg-source nasm:nasm
  [[ ${architectures[*]} != *aarch64* ]] || need_packages g++-aarch64-linux-gnu:aarch64-linux-gnu-g++
  need_requirements scripts/wheel_requirements.txt
  PATH=$PWD/$venv/bin:$PATH
  make_stage
  need_wheel_tools "${pythons[@]}"
  for arch in "${architectures[@]}"; do
    need_manylinux_root "$arch"
    for python in "${pythons[@]}"; do build_wheel "$arch" "$python"; done
  done
  pip wheel --quiet --no-deps --no-build-isolation --wheel-dir "$stage/pure" packages/junco-litert >&2
  cp "$stage"/pure/*.whl $dist
  realpath "$dist/$(basename "$stage"/pure/*.whl)"
}

run_deb() {
  need_packages "${build_packages[@]}" dpkg-dev:dpkg-shlibdeps
  build_preset release --quiet
  make_stage
  umask 022
  local root=$stage/debian/junco version architecture needs
  version=$(build/release/junco --version | grep --only-matching '[0-9][0-9.]*')
  architecture=$(dpkg --print-architecture)
  cmake --install build/release --strip --prefix "$root/usr" >/dev/null
  install -D --mode=644 LICENSE "$root/usr/share/doc/junco/copyright"
  copy_notices "$root/usr/share/doc/junco/third-party" "${embedded_packages[@]}"

  mkdir "$root/DEBIAN"
  echo "activate-noawait ldconfig" >"$root/DEBIAN/triggers"
  for library in libjunco libjunco_vision libjunco_media; do
    echo "$library ${version%%.*} junco (>= $version)"
  done >"$root/DEBIAN/shlibs"

  # The dependencies are read from the binaries. Those of video alone are only recommended.
  printf 'Source: junco\n\nPackage: junco\nArchitecture: any\n' >"$stage/debian/control"
  needs=$(cd "$stage" && dpkg-shlibdeps -O -xjunco \
    -dDepends $(find debian/junco/usr/{bin,lib} -type f ! -name '*.cmake' ! -name '*.service' \
      ! -name 'libjunco_video_*.so') \
    -dRecommends debian/junco/usr/lib/junco/libjunco_video_*.so)
  cat >"$root/DEBIAN/control" <<CONTROL
Package: junco
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-The Junco project} <${DEBEMAIL:-root@localhost}>
Installed-Size: $(du --summarize --block-size=1K "$root/usr" | cut -f1)
$(sed 's/^shlibs:\([A-Za-z]*\)=/\1: /' <<<"$needs")
Suggests: libvulkan1
Section: science
Priority: optional
Description: fast inference engine for TensorFlow Lite and TensorFlow models
 The junco command, the C++ libraries with their headers and CMake package,
 and a drop-in replacement for TensorFlow Lite's C library.
CONTROL
  dpkg-deb --root-owner-group --build "$root" $dist >&2
  realpath "$dist/junco_${version}_$architecture.deb"
}
