# Builds the wheel and the Debian package, into build/dist. Sourced by ./run, after setup.sh.

dist=build/dist

# Junco's binaries hold code or data of these Debian packages, so their notices go wherever Junco does.
embedded_packages=(libflatbuffers-dev libfmt-dev libprotozero-dev libcli11-dev nlohmann-json3-dev fonts-dejavu-core)

# The wheel leaves these to the system. FFmpeg is 240 MB with all that it needs, and Debian's build is under the GPL.
# libheif brings x265 and libtiff brings JBIG-KIT, which are too. libavif brings three encoders, and Pango needs the
# system's fonts and their settings anyway.
system_libraries=(
  'libav*' 'libsw*' 'libheif*' 'libtiff*' 'libpango*' 'libcairo*' 'libharfbuzz*' 'libglib*' 'libgobject*'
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

# Adds to an unpacked wheel the notices of all that it holds, and the licences that those only refer to.
add_wheel_notices() {
  local folder library package
  folder=$(echo "$1"/*.dist-info)/licenses/third-party
  copy_notices "$folder" "${embedded_packages[@]}"
  for library in $(ls "$1/junco.libs"); do
    # auditwheel has put a hash in the name.
    package=$(dpkg-query --search "*/${library/-????????.so/.so}" | cut --delimiter=: --fields=1 | head -1)
    copy_notices "$folder" "$package"
    dpkg-query --show --showformat="$library $package \${Version}\n" "$package" >>"$folder/bundled.txt"
  done
  cp "$venv"/lib/*/site-packages/nanobind-*.dist-info/licenses/LICENSE "$folder/nanobind.txt"
  cp --recursive --dereference /usr/share/common-licenses "$folder"
}

run_wheel() {
  need_requirements scripts/wheel_requirements.txt
  make_stage
  echo "Building the wheel; the first time, this takes several minutes" >&2
  # The component that is left out is the command's own copy of the modules.
  pip_build wheel --no-deps --wheel-dir "$stage/plain" --config-settings=install.components=Unspecified
  PATH=$PWD/$venv/bin:$PATH auditwheel repair "${system_libraries[@]/#/--exclude=}" \
    --zip-compression-level 0 --wheel-dir "$stage/bundled" "$stage"/plain/*.whl >&2
  "$venv/bin/wheel" unpack --dest "$stage/unpacked" "$stage"/bundled/*.whl >&2
  add_wheel_notices "$stage"/unpacked/*
  "$venv/bin/wheel" pack --dest-dir $dist "$stage"/unpacked/* >&2
  realpath "$dist/$(basename "$stage"/bundled/*.whl)"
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
    -dDepends $(find debian/junco/usr/{bin,lib} -type f ! -name '*.cmake' ! -name 'libjunco_video_*.so') \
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
