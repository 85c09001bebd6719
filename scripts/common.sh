# shellcheck shell=bash
# What the scripts share: installing what is missing, and building into build/.
set -euo pipefail

root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
cache=${XDG_CACHE_HOME:-$HOME/.cache}/skiff

# install_packages NAME...: on Debian and Ubuntu. Elsewhere they are left to the user.
install_packages() {
  command -v apt-get >/dev/null || return 0
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -qq --no-install-recommends "${missing[@]}"
}

# python_environment NAME [PIP_OPTION...]: installs scripts/requirements/NAME.txt in $cache/NAME.
python_environment() {
  local folder=$cache/$1 requirements=$root/scripts/requirements/$1.txt
  cmp -s "$requirements" "$folder/requirements.txt" && return
  install_packages python3-venv python3-dev
  python3 -m venv "$folder"
  "$folder/bin/pip" install -q --disable-pip-version-check -r "$requirements" "${@:2}"
  cp "$requirements" "$folder/requirements.txt"
}

# conda_environment FOLDER [OPTION...] PACKAGE...: installs packages of conda-forge.
conda_environment() {
  [[ ${*:2} != "$(cat "$1/packages" 2>/dev/null)" ]] || return 0
  command -v micromamba >/dev/null || { echo "$0 needs micromamba" >&2 && exit 1; }
  rm -rf "$1"
  micromamba create -qy -c conda-forge -p "$@"
  echo "${*:2}" >"$1/packages"
}

# Installs each line of scripts/requirements/paddle.txt in $SKIFF_PADDLE/VERSION, or links to the
# zoo's environment if that has the version. If pip has no wheel for this Python, the version's tests
# are skipped, or fail under SKIFF_REQUIRE=paddle.
paddle_environments() {
  local packages version folder in_zoo
  mkdir -p "$SKIFF_PADDLE"
  while read -ra packages; do
    version=${packages[0]#*==}
    folder=$SKIFF_PADDLE/$version
    [[ ! -e $folder/ready ]] || continue
    rm -rf "$folder"
    if in_zoo=$(compgen -G "${SKIFF_ZOO:-$cache/zoo}/.paddle?/lib/*/*/paddlepaddle-$version.dist-info"); then
      ln -s "$(realpath "${in_zoo%/lib/*}")" "$folder"
    else
      echo "Installing Paddle $version in $folder"
      python3 -m venv "$folder"
      if "$folder/bin/pip" install -q --disable-pip-version-check "${packages[@]}"; then
        touch "$folder/ready"
      else
        rm -r "$folder"
      fi
    fi
  done < <(grep '^paddlepaddle==' "$root/scripts/requirements/paddle.txt")
}

# Installs each line of scripts/requirements/suite-releases.txt in $cache/suites/clients/RELEASE.
suite_environments() {
  local packages folder
  python_environment suites --no-compile
  while read -ra packages; do
    folder=$cache/suites/clients/${packages[0]}
    [[ -e $folder ]] || "$cache/suites/bin/pip" install -q --disable-pip-version-check --no-deps \
      --no-compile --target "$folder" "${packages[@]}"
  done < <(grep -v '^#' "$root/scripts/requirements/suite-releases.txt")
}

use_ccache() {
  command -v ccache >/dev/null || return 0
  export CMAKE_{C,CXX,CUDA}_COMPILER_LAUNCHER=ccache
  # Lets other checkouts, and pip with its own names for the compilers, share the cache.
  export CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1 CC=${CC:-cc} CXX=${CXX:-c++}
}

# Ubuntu 22.04 is such a distribution. Its libtiff stands for all that is too old.
is_older_than_debian_12() {
  command -v apt-get >/dev/null || return 1
  install_packages libtiff-dev
  dpkg --compare-versions "$(dpkg-query -W -f '${Version}' libtiff-dev)" lt 4.5
}

prepare_to_build() {
  install_packages g++ git cmake ninja-build python3 ocl-icd-opencl-dev opencl-clhpp-headers \
    libdeflate-dev libjpeg-dev libtiff-dev libwebp-dev
  system_libraries=ON
  if is_older_than_debian_12; then
    system_libraries=OFF
    if [[ ! ${CXX:-} ]]; then install_packages g++-12 && export CC=gcc-12 CXX=g++-12; fi
  else
    install_packages libcli11-dev libcpuinfo-dev libfmt-dev libhwy-dev libprotozero-dev \
      libsimdjson-dev libstb-dev libgtest-dev libgmock-dev librapidcheck-dev libeigen3-dev \
      libflatbuffers-dev libyaml-cpp-dev
  fi
  use_ccache
}

# configure [CMAKE_OPTION...]
configure() {
  prepare_to_build
  python_environment pdfium
  [[ -e $root/build/CMakeCache.txt ]] || set -- -G Ninja "$@"
  cmake -S "$root" -B "$root/build" --log-level=WARNING -DSKIFF_SYSTEM_LIBRARIES=$system_libraries \
    -DSKIFF_PDFIUM="$(echo "$cache"/pdfium/lib/*/site-packages/pypdfium2_raw/libpdfium.so)" "$@"
}

# With the tests, the Python module and the NPU back end.
configure_everything() {
  install_packages make libgflags-dev libgoogle-glog-dev pocl-opencl-icd qemu-user time
  python_environment tools
  python_environment npu --no-deps
  prepare_to_build
  configure -DSKIFF_BUILD_TESTS=ON -DSKIFF_BUILD_PYTHON=ON -DSKIFF_STATIC=$system_libraries \
    -DPython_EXECUTABLE="$cache/tools/bin/python" \
    -DOpenVINO_DIR="$(echo "$cache"/npu/lib/*/site-packages/openvino/cmake)"
}

# build TARGET...
build() {
  cmake --build "$root/build" --parallel "$(nproc)" --target "$@"
}
