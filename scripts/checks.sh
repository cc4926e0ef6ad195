# The test suites and the linters. Sourced by ./run, after setup.sh.

prepare_checks() {
  need_packages "${build_packages[@]}" "${python_packages[@]}" "${test_packages[@]}"
  build_preset test
  need_python tests/requirements.txt
}

lint() {
  local sources
  mapfile -t sources < <(find include src tests examples -name '*.h' -o -name '*.cpp')
  clang-format --dry-run --Werror "${sources[@]}"
  "$venv/bin/ruff" format --check --quiet
  "$venv/bin/ruff" check --quiet
  "$venv/bin/mypy"
  "$venv/bin/python" scripts/layering.py
  "$venv/bin/python" scripts/tidy.py build/test build/cp3*
}

run_lint() {
  prepare_checks
  lint
}

run_test() {
  if [[ $* != "" && $* != --all ]]; then
    echo "usage: ./run test [--all]" >&2
    exit 2
  fi
  prepare_checks
  ctest --preset test
  if (($# == 0)); then
    "$venv/bin/pytest" -m 'not slow'
  else
    need_packages "${slow_test_packages[@]}"
    need_requirements tests/slow_requirements.txt
    "$venv/bin/pytest"
    for preset in sanitize threads aarch64; do
      build_preset $preset
      ctest --preset $preset
    done
  fi
  lint
}
