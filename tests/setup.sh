#!/bin/sh
# Installs the Debian packages that the named jobs (build, test, bench, ci) lack, and says which. Where it may not,
# it prints the command, and fails unless the job can do without them.
set -eu
: "${CC:=cc}" "${LUA:=lua5.4}" "${LUA_INCDIR:=/usr/include/lua5.4}"
missing='' blocked=false

# Each takes packages, then a command that succeeds when they or their like are there.
want() {
  packages=$1
  shift
  "$@" >/dev/null 2>&1 && return
  missing="$missing $packages"
  return 1
}
need() { want "$@" || blocked=true; }
has_header() { echo "#include <$2>" | $1 -I"$LUA_INCDIR" -E -x c -; }

for job in "$@"; do
  case $job in
  build)
    need "gcc libc6-dev" has_header "$CC" stdio.h
    need lua5.4 "$LUA" -v
    need liblua5.4-dev has_header "$CC" lauxlib.h
    ;;
  test)
    need lua-busted "$LUA" -l busted.runner -e ''
    need bsdutils command -v script
    want gnuplot-nox command -v gnuplot || true
    for tool in luarocks git zip; do want $tool command -v $tool || true; done
    want libreadline-dev test -e /usr/include/readline/readline.h || true
    want libopenblas-dev has_header "$CC" openblas_config.h || true
    want libopenmpi-dev command -v mpicc || true
    want locales test -d /usr/share/i18n/charmaps || true
    want python3-numpy sh -c 'python3 -c "import numpy" || /usr/bin/python3 -c "import numpy"' || true
    ;;
  bench)
    want libgsl-dev has_header "$CC" gsl/gsl_monte_vegas.h || true
    want "clang libomp-dev" has_header clang omp.h || true
    want python3-venv python3 -c "import ensurepip" || true
    ;;
  ci)
    for tool in make g++ clang clang-format clang-tidy; do need $tool command -v $tool; done
    need libomp-dev has_header clang omp.h
    need pocl-opencl-icd test -f /etc/OpenCL/vendors/pocl.icd
    need opencl-c-headers has_header "$CC" CL/cl.h
    need lua-check command -v luacheck
    ;;
  esac
done
[ -n "$missing" ] || exit 0

install="apt-get update -qq && apt-get install -y -qq --no-install-recommends$missing"
as_root() {
  if [ "$(id -u)" = 0 ]; then
    "$@"
  elif $blocked && [ -t 0 ]; then
    sudo "$@"
  else
    sudo -n "$@"
  fi
}

echo "xpu: installing$missing"
as_root env DEBIAN_FRONTEND=noninteractive sh -c "$install" && exit 0
echo "xpu: could not install them. On Debian or Ubuntu, run:" >&2
echo "  sudo sh -c '$install'" >&2
! $blocked
