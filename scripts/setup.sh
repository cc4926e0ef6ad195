# Installs what a task needs. Sourced, from the repository's root, by ./run and bench/run.

# Each entry is a Debian package and then a command or header by which to recognise it on other systems.
build_packages=(
  g++:g++ cmake:cmake ninja-build:ninja ccache:ccache flatbuffers-compiler:flatc
  libflatbuffers-dev:flatbuffers/flatbuffers.h libfmt-dev:fmt/core.h libcli11-dev:CLI/CLI.hpp
  nlohmann-json3-dev:nlohmann/json.hpp libzip-dev:zip.h libstb-dev:stb/stb_image.h libyaml-cpp-dev:yaml-cpp/yaml.h
  libjpeg-dev:jconfig.h libpng-dev:png.h libwebp-dev:webp/demux.h libexif-dev:libexif/exif-data.h
  liblcms2-dev:lcms2.h libtiff-dev:tiffio.h libavif-dev:avif/avif.h libheif-dev:libheif/heif.h
  libpango1.0-dev:pango-1.0/pango/pango-features.h libcpuinfo-dev:cpuinfo.h
  libprotozero-dev:protozero/pbf_reader.hpp
  fonts-dejavu-core:fc-list pkgconf:pkg-config libavdevice-dev:libavdevice/version.h
  protobuf-compiler:protoc libprotobuf-dev:google/protobuf/message.h libleveldb-dev:leveldb/table.h
  libisal-dev:isa-l/crc.h libarchive-dev:archive.h glslc:glslc libvulkan-dev:vulkan/vulkan_core.h
  libzmq3-dev:zmq.h libcpp-httplib-dev:httplib.h
)
python_packages=(python3-venv:python3 python3-dev:python3-config ca-certificates:python3)
dev_packages=(googletest:gtest/gtest.h libgtest-dev:gtest/gtest.h mold:mold)
test_packages=(
  clang-format:clang-format clang-tidy-22:clang-tidy-22 ffmpeg:ffmpeg
  mesa-vulkan-drivers:vulkaninfo vulkan-validationlayers:vulkaninfo
  fonts-wqy-microhei:fc-list fonts-lohit-deva:fc-list fonts-tlwg-loma-ttf:fc-list
)
slow_test_packages=(qemu-user:qemu-x86_64 mono-mcs:mcs mono-runtime:mono debootstrap:debootstrap git:git iproute2:ip)
arm_packages=(qemu-user:qemu-aarch64 g++-aarch64-linux-gnu:aarch64-linux-gnu-g++)
fuzz_packages=(clang-22:clang++-22 libclang-rt-22-dev:clang++-22 llvm:llvm-symbolizer)

venv=build/venv

# pip would call the same compiler by another name, which ccache takes for another compiler.
export CXX=${CXX:-c++}

is_installed() {
  local package=${1%%:*} sign=${1#*:}
  if command -v dpkg-query >/dev/null; then
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]]
  elif [[ $sign == *.h* ]]; then
    echo "#include <$sign>" | "${CXX:-g++}" -std=c++20 -E -x c++ - >/dev/null 2>&1
  else
    command -v "$sign" >/dev/null
  fi
}

need_packages() {
  local entry missing=() as_root=()
  for entry in "$@"; do
    is_installed "$entry" || missing+=("${entry%%:*}")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  if ! command -v apt-get >/dev/null || ! command -v "${as_root[0]:-apt-get}" >/dev/null; then
    echo "Install these packages (the names are Debian's), then try again: ${missing[*]}" >&2
    exit 1
  fi
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  if [[ ${missing[*]} == *-22* && -z $(apt-cache show clang-22 2>/dev/null) ]]; then
    echo "apt has no LLVM 22. On Debian 12 it is among the security updates: add the suite bookworm-security to apt's" \
      "sources (see man sources.list), then try again." >&2
    exit 1
  fi
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# Unpacks Debian's AArch64 packages in the folder $1, unless it exists. apt is given lists of its own there, so the
# machine's settings stay as they are.
unpack_arm_packages() {
  [[ ! -d $1 ]] || return 0
  local stage=$PWD/$1.partial package
  local apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User="$(id -un)"
    -o Dir::State::Lists="$stage/apt" -o Dir::State::Status=/dev/null -o Dir::Cache="$stage/apt")
  rm -rf "$stage"
  mkdir -p "$stage/apt/partial"
  (cd "$stage/apt" && "${apt[@]}" update && "${apt[@]}" download "${@:2}") >&2
  for package in "$stage"/apt/*.deb; do dpkg-deb --extract "$package" "$stage"; done
  rm -rf "$stage/apt"
  mv "$stage" "$1"
}

# Installs the cross compiler and qemu, and puts cpuinfo for AArch64 in build/arm_root.
need_arm_packages() {
  need_packages "${arm_packages[@]}"
  unpack_arm_packages build/arm_root libcpuinfo-dev libcpuinfo0
}

# What bench/estimator needs: Junco for AArch64, and in build/arm_python a Python with NumPy and LiteRT's wheel.
need_emulated_cores() {
  need_packages llvm-22:llvm-mca-22 "${dev_packages[@]}"
  need_arm_packages
  build_preset aarch64 tensorflowlite_c
  unpack_arm_packages build/arm_python python3.11-minimal libpython3.11-{minimal,stdlib} libc6 libstdc++6 libgcc-s1 \
    libexpat1 libffi8 libssl3 zlib1g
  [[ -d build/arm_python/packages ]] || "$venv/bin/pip" install --quiet --target build/arm_python/packages \
    --only-binary :all: --python-version 3.11 --platform=manylinux{2014,_2_27,_2_28}_aarch64 \
    "$(grep ai-edge-litert bench/requirements.txt)" >&2
}

# Configures a CMake preset if that has not been done, and builds it. Progress goes to stderr.
build_preset() {
  [[ -f build/$1/build.ninja ]] || cmake --preset "$1" >&2
  cmake --build --preset "$1" --parallel "$(nproc)" -- "${@:2}" >&2
}

# Puts the given requirements in a virtual environment.
need_requirements() {
  need_packages "${build_packages[@]}" "${python_packages[@]}"
  if [[ ! -x $venv/bin/pip ]]; then
    # The system's Python is the one whose headers were installed.
    PATH=/usr/bin:$PATH python3 -m venv "$venv"
  fi
  "$venv/bin/pip" install --quiet --requirement "$1" >&2
}

# Runs `pip install` or `pip wheel` on Junco, with the environment's build tools.
pip_build() {
  CMAKE_BUILD_PARALLEL_LEVEL=$(nproc) "$venv/bin/pip" "$@" --quiet --no-build-isolation . >&2
}

# Puts the given requirements, and Junco as users get it, in the environment.
need_python() {
  need_requirements "$1"
  pip_build install
}
