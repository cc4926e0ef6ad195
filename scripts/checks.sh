# The test suites and the linters. Sourced by ./run, after setup.sh. docs/testing.md says what each suite covers.

quick_suites=(cpp python dev arm lint)
slow_suites=(long gpu tensorflow xnnpack manual programs ffmpeg packages systems platforms ray sanitize threads aarch64 cores)

# Where the slow Python tests of these suites are. `long` has all the others.
declare -A slow_tests=(
  [gpu]=tests/backends/vulkan
  [tensorflow]="tests/models/test_keras.py tests/formats/tensorflow tests/litert/test_dropin.py"
  [xnnpack]=tests/backends/test_delegate_host.py
  [manual]=tests/project/test_manual.py
  [programs]=tests/litert/test_programs.py
  [ffmpeg]=tests/media/test_ffmpeg_versions.py
  [platforms]=tests/project/test_platforms.py
  [systems]=tests/project/test_systems.py
  [packages]=tests/project/test_install.py
  [ray]=tests/python/test_ray.py
  [cores]=tests/models/test_arm_cores.py
)

lint() {
  local sources
  mapfile -t sources < <(find include src tests examples bench -name '*.h' -o -name '*.cpp')
  clang-format --dry-run --Werror "${sources[@]}"
  "$venv/bin/ruff" format --check --quiet
  "$venv/bin/ruff" check --quiet
  "$venv/bin/mypy"
  "$venv/bin/python" scripts/layering.py
  "$venv/bin/python" scripts/tidy.py build/test build/cp3*
}

# Builds the dev preset with the Python modules, and links the package together in build/dev/python.
build_dev() {
  need_packages "${build_packages[@]}" "${dev_packages[@]}"
  if ! grep --quiet --no-messages JUNCO_PYTHON:BOOL=ON build/dev/CMakeCache.txt; then
    need_requirements tests/requirements.txt
    configure_preset dev -DJUNCO_PYTHON=ON -DPython_EXECUTABLE="$PWD/$venv/bin/python" \
      -Dnanobind_DIR="$("$venv/bin/python" -m nanobind --cmake_dir)"
  fi
  build_preset dev
  rm -rf build/dev/python
  cp --recursive --symbolic-link "$PWD/python" build/dev/python
  ln --symbolic --force "$PWD"/build/dev/_*.so build/dev/python/junco
}

run_dev() {
  build_dev
  (($# == 0)) || JUNCO_BUILD=$PWD/build/dev PYTHONPATH=$PWD/build/dev/python "$venv/bin/pytest" "$@"
}

# Builds a preset and runs its C++ tests.
test_preset() {
  build_preset "$1"
  ctest --preset "$1"
}

run_suite() {
  local path others=()
  case $1 in
    cpp) test_preset test ;;
    python) "$venv/bin/pytest" -m 'not slow' ;;
    dev) run_dev tests/models/test_agreement.py -k generated ;;
    lint) lint ;;
    sanitize | threads) test_preset "$1" ;;
    arm | aarch64)
      need_arm_packages
      test_preset "$1"
      ;;
    long)
      need_packages "${slow_test_packages[@]}"
      for path in ${slow_tests[*]}; do others+=("--ignore=$path"); done
      "$venv/bin/pytest" -m slow "${others[@]}"
      ;;
    *)
      need_packages "${slow_test_packages[@]}"
      [[ $1 != ray ]] || need_requirements tests/slow_requirements.txt
      [[ $1 != cores ]] || need_emulated_cores
      "$venv/bin/pytest" -m slow ${slow_tests[$1]}
      ;;
  esac
}

run_lint() { run_test lint; }

run_test() {
  local suite status suites=("$@") report=() failed=0
  (($#)) || suites=("${quick_suites[@]}")
  [[ $* != --all ]] || suites=("${quick_suites[@]}" "${slow_suites[@]}")
  for suite in "${suites[@]}"; do
    if [[ " ${quick_suites[*]} ${slow_suites[*]} " != *" $suite "* ]]; then
      echo "usage: ./run test [--all | SUITE...]" >&2
      echo "  run by default: ${quick_suites[*]}" >&2
      echo "  added by --all: ${slow_suites[*]}" >&2
      exit 2
    fi
  done

  need_packages "${build_packages[@]}" "${python_packages[@]}" "${dev_packages[@]}" "${test_packages[@]}"
  # These suites make their own builds. The others need the test doubles and the installed package.
  if [[ ! "${suites[*]} " =~ ^((cpp|dev|arm|aarch64|sanitize|threads) )+$ ]]; then
    build_preset test
    need_python tests/requirements.txt
    # The corpus is optional, unless JUNCO_CORPUS asks for it.
    [[ ${suites[*]} == lint ]] || "$venv/bin/python" tests/support/corpus.py || [[ -z ${JUNCO_CORPUS:-} ]]
  fi

  # A failed suite does not stop the others. In an `if` or before `||`, bash would ignore errors inside the suite.
  for suite in "${suites[@]}"; do
    echo "== $suite" >&2
    SECONDS=0
    set +e
    (
      set -e
      run_suite "$suite"
    )
    status=$?
    set -e
    ((status == 0)) || failed=1
    report+=("$(printf '%-11s %s in %d s' "$suite" "$( ((status)) && echo FAILED || echo passed)" $SECONDS)")
  done
  printf '%s\n' "" "${report[@]}"
  return $failed
}
