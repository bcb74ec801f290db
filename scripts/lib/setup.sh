# shellcheck shell=bash
# Sourced by the scripts: moves to the repository's root, and installs what is missing on Debian or
# Ubuntu. With nothing missing it needs neither root nor a network.

cd "$(dirname "${BASH_SOURCE[0]}")/../.." || exit

# The distribution's own, which sees the distribution's Python packages.
export PYTHON=/usr/bin/python3

apt_get() {
  local as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >&2
}

update_lists() {
  [[ -v lists_are_fresh ]] || apt_get update
  lists_are_fresh=yes
}

install_packages() {
  if ! command -v dpkg-query >/dev/null; then
    echo "This script needs Debian or Ubuntu. Elsewhere, install the equivalents of: $*" >&2
    exit 1
  fi
  local package missing=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]} > 0)) || return 0
  echo "Installing ${missing[*]}" >&2
  update_lists
  apt_get install -y --no-install-recommends "${missing[@]}"
}

# For programs that often come from another source, whose packages clash with the distribution's.
install_program() {
  command -v "$1" >/dev/null || install_packages "$2"
}

defined_number() {
  sed -n "s/^#define $1 \"\?\([0-9]*\).*/\1/p" "$2"
}

install_boost() {
  local header=/usr/include/boost/version.hpp
  [[ -f $header ]] && (($(defined_number BOOST_VERSION $header) >= 108100)) && return
  update_lists
  # Debian 12's default Boost is too old.
  if [[ $(apt-cache policy libboost-dev) == *"Candidate: 1.7"* ]]; then
    install_packages libboost1.81-dev
  else
    install_packages libboost-dev
  fi
}

install_build_tools() {
  install_packages clang-19 lld-19 ccache cmake ninja-build pkgconf libcli11-dev libfmt-dev \
    libgmock-dev libgtest-dev libpg-query-dev libpq-dev libspdlog-dev libssl-dev \
    libtomlplusplus-dev libuv1-dev nlohmann-json3-dev
  install_boost
  local major
  major=$(defined_number PG_MAJORVERSION /usr/include/pg_query.h)
  install_packages "postgresql-server-dev-$major" "postgresql-$major"
}

# A major version that the distribution may lack, in a place where the tests' harness looks.
install_postgresql() {
  local prefix=$PWD/build/postgresql-$1
  # Root runs servers under another account, which may not be able to enter the repository.
  ((EUID != 0)) || prefix=/opt/postgresql-$1
  [[ -x /usr/lib/postgresql/$1/bin/initdb || -x $prefix/bin/initdb ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "Install package postgresql-$1, or put micromamba on PATH." >&2
    exit 1
  fi
  (umask 022 && micromamba create -q -y -p "$prefix" -c conda-forge "postgresql=$1")
}

install_django() {
  install_packages python3-django python3-psycopg2
}

install_packaging_tools() {
  install_packages dpkg-dev file
}

install_test_tools() {
  install_packages openssl python3-asyncpg python3-psycopg python3-pytest python3-pytest-xdist \
    libpostgresql-jdbc-java ruby ruby-activerecord ruby-pg
  install_packages python3-prometheus-client python3-selenium socat
  install_program chromium chromium
  install_program chromedriver chromium-driver
  install_django
  install_packaging_tools
  install_program javac default-jdk-headless
  install_program node nodejs
  install_program npm npm
  [[ tests/drivers/node_modules/.package-lock.json -nt tests/drivers/package-lock.json ]] ||
    npm ci --prefix tests/drivers --no-audit --no-fund
}

# build PRESET [TARGET]
build() {
  install_build_tools
  [[ -f build/$1/build.ninja ]] || cmake --preset "$1"
  cmake --build "build/$1" --parallel "$(nproc)" --target "${2:-all}"
}
