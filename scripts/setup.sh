# Installs what a task needs. Sourced, from the repository's root, by ./run and bench/run.

# Each entry is a package of Debian 12, and then a command, header, font or pkg-config file by which to recognise it on
# systems without apt.
build_packages=(
  g++:g++ cmake:cmake ninja-build:ninja ccache:ccache flatbuffers-compiler:flatc
  libflatbuffers-dev:flatbuffers/flatbuffers.h libfmt-dev:fmt/core.h libcli11-dev:CLI/CLI.hpp
  nlohmann-json3-dev:nlohmann/json.hpp libzip-dev:zip.h libstb-dev:stb/stb_image.h libyaml-cpp-dev:yaml-cpp/yaml.h
  libjpeg-dev:libjpeg.pc libpng-dev:png.h libwebp-dev:webp/demux.h libexif-dev:libexif/exif-data.h
  liblcms2-dev:lcms2.h libtiff-dev:tiffio.h libavif-dev:avif/avif.h libheif-dev:libheif/heif.h
  libpango1.0-dev:pangocairo.pc libcpuinfo-dev:cpuinfo.h
  libprotozero-dev:protozero/pbf_reader.hpp
  fonts-dejavu-core:DejaVuSans.ttf pkgconf:pkg-config libavdevice-dev:libavdevice.pc
  protobuf-compiler:protoc libprotobuf-dev:google/protobuf/message.h libleveldb-dev:leveldb/table.h
  libisal-dev:isa-l/crc.h libarchive-dev:archive.h glslc:glslc libvulkan-dev:vulkan/vulkan_core.h
  libzmq3-dev:zmq.h libcpp-httplib-dev:httplib.h
)
python_packages=(python3-venv:python3 python3-dev:python3-config ca-certificates:python3)
dev_packages=(googletest:gtest/gtest.h libgtest-dev:gtest/gtest.h mold:mold)
test_packages=(
  clang-format:clang-format clang-tidy-22:clang-tidy-22 ffmpeg:ffmpeg
  mesa-vulkan-drivers:vulkaninfo vulkan-validationlayers:vulkaninfo
  fonts-wqy-microhei:wqy-microhei.ttc fonts-lohit-deva:Lohit-Devanagari.ttf fonts-tlwg-loma-ttf:Loma.ttf
)
slow_test_packages=(
  qemu-user:qemu-x86_64 mono-mcs:mcs mono-runtime:mono debootstrap:debootstrap git:git iproute2:ip espeak-ng:espeak-ng
)
arm_packages=(qemu-user:qemu-aarch64 g++-aarch64-linux-gnu:aarch64-linux-gnu-g++)
fuzz_packages=(clang-22:clang++-22 libclang-rt-22-dev:clang++-22 llvm:llvm-symbolizer)

venv=build/venv

# Programs that the system lacks in the right version.
tools=$PWD/build/tools
PATH=$tools/links:$PATH

# Raspberry Pi OS, Linux Mint and the like give the code name of the release that they are based on.
read -r origin release < <(
  source /etc/os-release 2>/dev/null || true
  [[ -n ${UBUNTU_CODENAME:-} ]] && echo "Ubuntu $UBUNTU_CODENAME" || echo "Debian ${VERSION_CODENAME:-}"
)

# Ubuntu 22.04's usual compiler is too old for Junco, and its usual Python for the tests' requirements.
python=python3
if [[ $release == jammy ]]; then
  python=python3.11
  CXX=${CXX:-g++-12}
fi

# pip would call the same compiler by another name, which ccache takes for another compiler.
export CXX=${CXX:-c++}

# What serves for a package of Debian 12 on this system: other packages, or NAME==VERSION from PyPI.
packages_for() {
  case $release/${1%%:*} in
    bookworm/* | trixie/clang-tidy-22) echo "$1" ;;
    # Each version of these formats and warns differently.
    */clang-format) echo clang-format==14.0.6 ;;
    */clang-tidy-22) echo clang-tidy==22.1.8 ;;
    jammy/cmake) echo cmake==3.31.6 ;;
    jammy/ninja-build) echo ninja==1.11.1.4 ;;
    jammy/g++) echo "$1" g++-12 ;;
    jammy/g++-aarch64-linux-gnu) echo g++-12-aarch64-linux-gnu ;;
    jammy/glslc) echo glslang-tools ;;
    jammy/python3-*) echo "${1/python3/$python}" ;;
    # Without its plug-in, libheif 1.17 and later decodes no HEIC.
    noble/libheif-dev | trixie/libheif-dev) echo "$1" libheif-plugin-libde265 ;;
    *) echo "$1" ;;
  esac
}

is_installed() {
  local package=${1%%:*} sign=${1#*:}
  if command -v dpkg-query >/dev/null; then
    [[ $(dpkg-query --show --showformat='${db:Status-Status}\n' "$package" 2>/dev/null) =~ (^|$'\n')installed ]]
  elif [[ $sign == *.pc ]]; then
    pkg-config --exists "${sign%.pc}" 2>/dev/null
  elif [[ $sign == *.h* ]]; then
    echo "#include <$sign>" | "$CXX" -std=c++20 -E -x c++ - >/dev/null 2>&1
  elif [[ $sign == *.tt? ]]; then
    [[ -n $(find /usr/share/fonts -name "$sign" 2>/dev/null) ]]
  else
    command -v "$sign" >/dev/null
  fi
}

# Names the entries $2..., each with the file by which to find it in another system's packages, and exits.
ask_to_install() {
  local entry
  echo "$1 Install these, then try again:" >&2
  printf '  %-28s %s\n' "Debian's package" "provides" >&2
  for entry in "${@:2}"; do printf '  %-28s %s\n' "${entry%%:*}" "${entry#*:}" >&2; done
  exit 1
}

install_from_apt() {
  local as_root=() names=("${@%%:*}") entry unknown=()
  command -v apt-get >/dev/null || ask_to_install "./run installs packages only on Debian and Ubuntu." "$@"
  ((EUID == 0)) || as_root=(sudo)
  command -v "${as_root[0]:-apt-get}" >/dev/null || ask_to_install "./run needs root or sudo to install packages." "$@"
  echo "Installing ${names[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  if ! "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${names[@]}" >&2; then
    for entry in "$@"; do
      apt-cache show "${entry%%:*}" 2>/dev/null | grep . >/dev/null || unknown+=("$entry")
    done
    ((${#unknown[@]})) || exit 1
    case $release in
      bookworm) echo "Debian 12 has LLVM 22 in the suite bookworm-security; see man sources.list." >&2 ;;
      jammy | noble) echo "Ubuntu has many packages in its component universe and in $release-updates, and has no LLVM 22." >&2 ;;
    esac
    ask_to_install "apt's sources lack some packages." "${unknown[@]}"
  fi
}

# Installs NAME==VERSION in an environment of its own, and links its programs into the PATH.
install_from_pypi() {
  local name=${1%%==*} home=$tools/$1
  [[ ! -e $home/installed ]] || return 0
  need_packages python3-venv:python3 ca-certificates:python3
  echo "Installing $1 from PyPI" >&2
  PATH=/usr/bin:$PATH $python -m venv --clear "$home"
  "$home/bin/pip" install --quiet --only-binary :all: "$1" >&2
  mkdir -p "$tools/links"
  case $name in
    cmake) ln -sf "$home"/lib/*/site-packages/cmake/data/bin/{cmake,ctest} "$tools/links" ;;
    clang-tidy) ln -sf "$home/bin/$name" "$tools/links/clang-tidy-22" ;;
    *) ln -sf "$home/bin/$name" "$tools/links" ;;
  esac
  hash -r
  touch "$home/installed"
}

# Prints the distribution's own repositories as lines of a sources.list, of the type $1: deb or deb-src.
repositories() {
  apt-get indextargets --format "$1 \$(REPO_URI) \$(RELEASE) \$(COMPONENT)" 'Identifier: Packages' "Origin: $origin" |
    sort -u
}

# private_apt REPOSITORIES ARCHITECTURE ARGUMENTS...: runs apt-get with lists of its own in this folder, so the machine's
# settings stay as they are. Empty REPOSITORIES stand for all of the machine's.
private_apt() {
  local apt=(apt-get -qq -o APT::Architecture="$2" -o APT::Architectures="$2" -o APT::Sandbox::User="$(id -un)"
    -o Dir::State::Lists="$PWD/apt/lists" -o Dir::State::Status=/dev/null -o Dir::Cache="$PWD/apt")
  mkdir -p apt/lists/partial
  echo "$1" >apt/sources.list
  [[ -z $1 ]] || apt+=(-o Dir::Etc::SourceList="$PWD/apt/sources.list" -o Dir::Etc::SourceParts=/dev/null)
  "${apt[@]}" update >&2
  "${apt[@]}" "${@:3}" >&2
  rm -r apt
}

# unpack_sources REPOSITORIES FOLDER PACKAGES...: makes a folder that has each source package in a folder of its name.
unpack_sources() {
  local package
  rm -rf "$2" "$2.partial"
  mkdir -p "$2.partial"
  (
    cd "$2.partial"
    private_apt "$1" "$(dpkg --print-architecture)" source --download-only "${@:3}"
    # apt has checked them against the signed index.
    for package in "${@:3}"; do dpkg-source --extract --no-check --no-copy "$package"_*.dsc "$package" >/dev/null; done
  )
  mv "$2.partial" "$2"
}

# Ubuntu 22.04's FlatBuffers cannot verify all of a model file. So 24.04's is built, from the same mirror's source package.
build_newer_flatbuffers() {
  local home=$tools/flatbuffers
  export CMAKE_PREFIX_PATH=$home${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
  [[ ! -e $tools/links/flatc ]] || return 0
  need_packages dpkg-dev:dpkg-source
  echo "Building FlatBuffers 2" >&2
  rm -rf "$home"
  unpack_sources "$(repositories deb-src | sed -n 's/ jammy universe$/ noble universe/p')" "$home/stage" flatbuffers
  cmake --log-level=ERROR -Wno-deprecated -G Ninja -S "$home/stage/flatbuffers" -B "$home/stage" \
    -DCMAKE_INSTALL_PREFIX="$home" -DFLATBUFFERS_BUILD_TESTS=OFF -DCMAKE_POSITION_INDEPENDENT_CODE=ON \
    -DCMAKE_CXX_FLAGS=-w >&2
  ninja -C "$home/stage" -j "$(nproc)" install >/dev/null
  rm -rf "$home/stage"
  ln -sf "$home/bin/flatc" "$tools/links"
}

need_packages() {
  local entry package missing=() from_pypi=()
  for entry in "$@"; do
    for package in $(packages_for "$entry"); do
      if [[ $package == *==* ]]; then
        from_pypi+=("$package")
      elif ! is_installed "$package"; then
        missing+=("$package")
      fi
    done
  done
  ((${#missing[@]} == 0)) || install_from_apt "${missing[@]}"
  for package in "${from_pypi[@]}"; do install_from_pypi "$package"; done
  [[ $release != jammy || $* != *flatbuffers* ]] || build_newer_flatbuffers
}

# Unpacks the system's AArch64 packages in the folder $1, unless it exists.
unpack_arm_packages() {
  [[ ! -d $1 ]] || return 0
  local stage=$PWD/$1.partial package
  rm -rf "$stage"
  mkdir -p "$stage/apt"
  if [[ $release == jammy || $release == noble ]]; then
    # Ubuntu keeps its Arm packages on another server, which debootstrap knows.
    need_packages debootstrap:debootstrap
    PATH=$PATH:/usr/sbin debootstrap --download-only --arch=arm64 --variant=minbase --components=main,universe \
      --include="$(IFS=, && echo "${*:2}")" "$release" "$stage/apt/root" >&2
    for package in "${@:2}"; do mv "$stage/apt/root/var/cache/apt/archives/$package"_*.deb "$stage/apt"; done
  else
    (
      cd "$stage/apt"
      private_apt '' arm64 download "${@:2}"
    )
  fi
  for package in "$stage"/apt/*.deb; do dpkg-deb --extract "$package" "$stage"; done
  rm -rf "$stage/apt"
  mv "$stage" "$1"
}

# Installs the cross compiler and qemu, and puts cpuinfo for AArch64 in build/arm_root.
need_arm_packages() {
  need_packages "${arm_packages[@]}"
  if [[ $release == jammy ]]; then
    ln -sf /usr/bin/aarch64-linux-gnu-g++-12 "$tools/links/aarch64-linux-gnu-g++"
    ln -sf /usr/bin/aarch64-linux-gnu-gcc-12 "$tools/links/aarch64-linux-gnu-gcc"
  fi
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

# Configures the CMake preset $1, with any further options.
configure_preset() {
  local options=("${@:2}")
  if ! "$CXX" -E -x c++ - >/dev/null 2>&1 <<<$'#if __GNUC__ < 12 && !defined __clang__\n#error\n#endif'; then
    echo "Junco needs g++ 12 or later, which $CXX is not. Install one, and name it in CXX, as in: CXX=g++-12 ./run" >&2
    exit 1
  fi
  # Each compiler has false alarms of its own, so warnings are errors only with the one that CI uses.
  [[ $release == bookworm ]] || options+=(-DCMAKE_COMPILE_WARNING_AS_ERROR=OFF)
  cmake --preset "$1" "${options[@]}" >&2
}

# Configures a CMake preset if that has not been done, and builds it. Progress goes to stderr.
build_preset() {
  [[ -f build/$1/build.ninja ]] || configure_preset "$1"
  cmake --build --preset "$1" --parallel "$(nproc)" -- "${@:2}" >&2
}

# Puts the given requirements in a virtual environment.
need_requirements() {
  need_packages "${build_packages[@]}" "${python_packages[@]}"
  if [[ ! -x $venv/bin/pip ]]; then
    # The system's Python is the one whose headers were installed.
    PATH=/usr/bin:$PATH $python -m venv "$venv"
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
