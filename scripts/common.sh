# What the scripts share. Sourcing it moves to the checkout's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

venv=$PWD/.venv
export CMAKE_BUILD_PARALLEL_LEVEL=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

step() { printf '\n== %s\n' "$*"; }

# Installs those of the named Debian packages that are missing.
install_packages() {
  if ! command -v apt-get >/dev/null; then
    echo "This is not Debian, so install the equivalents of these yourself: $*" >&2
    return
  fi
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  step "Installing ${missing[*]}"
  if ((EUID != 0)); then
    if ! command -v sudo >/dev/null; then
      echo "There is no sudo here. As root, run: apt-get install ${missing[*]}" >&2
      exit 1
    fi
    as_root=(sudo)
  fi
  # One unreachable source fails the update, yet the others may hold all that is needed.
  "${as_root[@]}" apt-get update -qq || true
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Needs the network only for what .venv lacks.
pip_install() { "$venv/bin/python" -m pip install --quiet --disable-pip-version-check "$@"; }

can_build_modules() {
  "$1" -c 'import ensurepip, os, sys, sysconfig
sys.exit(sys.version_info < (3, 11) or not os.path.exists(sysconfig.get_path("include") + "/Python.h"))' 2>/dev/null
}

create_venv() {
  local python=python3
  if ! can_build_modules $python; then
    install_packages python3 python3-dev python3-venv
    python=/usr/bin/python3
  fi
  step "Creating .venv"
  $python -m venv --clear "$venv"
}

# Arguments name more packages.
install_build_packages() {
  install_packages g++ cmake ninja-build ccache mold libisl-dev libfmt-dev libcli11-dev nlohmann-json3-dev \
    opencl-c-headers libsqlite3-dev libprotozero-dev "$@"
}

install_build_requirements() {
  local requirements
  mapfile -t requirements < <("$venv/bin/python" -c 'import tomllib
project = tomllib.load(open("pyproject.toml", "rb"))
print(*project["build-system"]["requires"], *project["project"]["dependencies"], sep="\n")')
  pip_install "${requirements[@]}"
}

# Everything that building the Python package needs.
prepare_build() {
  # The cross-compiler makes the runtime of libraries that are exported for AArch64.
  local cross=()
  [[ $(uname -m) != x86_64 ]] || cross=(g++-aarch64-linux-gnu)
  install_build_packages llvm-19-dev libzstd-dev zlib1g-dev "${cross[@]}"
  "$venv/bin/python" -m pip --version >/dev/null 2>&1 || create_venv
  install_build_requirements
}

has_cuda_toolkit() {
  [[ -f ${CUDA_HOME:-/usr/local/cuda}/include/cuda.h ]] &&
    "$venv/bin/python" -c 'import ctypes; ctypes.CDLL("libnvrtc.so.13")' 2>/dev/null
}

# Without a toolkit, NVIDIA's Python packages bring NVRTC, and the header that the tests' stand-in driver is built on.
prepare_cuda() {
  if has_cuda_toolkit; then return; fi
  # The tests count registers and spills, which change between releases.
  pip_install 'nvidia-cuda-nvrtc==13.0.*' 'nvidia-cuda-runtime==13.0.*'
  CUDA_HOME=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')/nvidia/cu13
  export CUDA_HOME LD_LIBRARY_PATH=$CUDA_HOME/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# PoCL gives every machine an OpenCL device, and Oclgrind checks the code for races and bounds.
prepare_opencl() { install_packages ocl-icd-libopencl1 pocl-opencl-icd oclgrind; }

prepare_tests() {
  prepare_build
  prepare_cuda
  prepare_opencl
  install_packages libgtest-dev libgmock-dev clang-19 qemu-user
  pip_install --requirement scripts/requirements/test.txt
}

install_tilewright() {
  step "Building Tilewright and installing it into .venv (the first build takes some minutes)"
  pip_install --no-build-isolation --no-deps .
}

# Configures a preset, with the Python module built for .venv.
configure() { cmake --preset "$1" --log-level=WARNING -DTILEWRIGHT_PYTHON=ON -DPython_EXECUTABLE="$venv/bin/python" >/dev/null; }
