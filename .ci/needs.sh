# shellcheck shell=bash
# Sourced by the project's scripts, from the project's root, to install what they need.
# What does not come from Debian goes into a cache outside the checkout, and onto PATH.

cache=${BOTHY_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/bothy}

apt_as_root=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600)
((EUID == 0)) || apt_as_root=(sudo "${apt_as_root[@]}")

# prepare_apt COMMAND DEBIAN_PACKAGE
prepare_apt() {
  if ! command -v apt-get >/dev/null; then
    echo "Install $1 (in Debian, the package $2), then run this again." >&2
    return 1
  fi
  echo "Fetching the package $2, for $1" >&2
  [[ -v apt_is_updated ]] || "${apt_as_root[@]}" update
  apt_is_updated=1
}

# need COMMAND DEBIAN_PACKAGE
need() {
  command -v "$1" >/dev/null && return
  prepare_apt "$@"
  "${apt_as_root[@]}" install --no-install-recommends --no-remove "$2" >/dev/null
}

# need_library FILE DEBIAN_PACKAGE
# For what an unpacked program links to.
need_library() {
  [[ $(PATH=$PATH:/sbin ldconfig -p) == *"$1 "* ]] || need "$@"
}

# need_unpacked COMMAND DEBIAN_PACKAGE
# For a server: installing its package would start it as a service.
need_unpacked() {
  local folder=$cache/$2
  PATH=$PATH:/usr/sbin:$folder/usr/sbin:$folder/usr/bin
  command -v "$1" >/dev/null && return
  prepare_apt "$@"
  mkdir -p "$folder"
  (cd "$folder" && apt-get -qq download "$2" && dpkg-deb --extract ./*.deb . && rm ./*.deb)
}

has_nats_server() { [[ $(nats-server --version 2>/dev/null) =~ v(2\.[1-9][0-9]|[3-9])\. ]]; }

# Version 2.10 or later. Debian 12 has 2.9, so there it is Debian 13's, which runs on 12 too.
need_nats_server() {
  local folder=$cache/nats-server apt=() mirror
  PATH=$folder/usr/sbin:$folder/usr/bin:$PATH:/usr/sbin
  has_nats_server && return
  prepare_apt "nats-server 2.10 or later" nats-server
  rm -rf "$folder"
  mkdir -p "$folder/apt/lists/partial"
  if ! dpkg --compare-versions "$(apt-cache madison nats-server | awk 'NR == 1 { print $3 }')" ge 2.10; then
    # shellcheck disable=SC2016 # apt expands it.
    mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
    if [[ ! $mirror ]]; then
      echo "Put nats-server 2.10 or later on PATH, then run this again." >&2
      return 1
    fi
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror trixie main" >"$folder/apt/sources.list"
    apt=(
      -o "Dir::Etc::SourceList=$folder/apt/sources.list" -o Dir::Etc::SourceParts=-
      -o "Dir::State::Lists=$folder/apt/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$folder/apt"
    )
    apt-get "${apt[@]}" -qq -o "APT::Sandbox::User=$(id -un)" update
  fi
  (cd "$folder" && apt-get "${apt[@]}" -qq -o "APT::Sandbox::User=$(id -un)" download nats-server && dpkg-deb --extract ./*.deb . && rm -r ./*.deb apt)
  has_nats_server
}

need_node_packages() { need_node_packages_of .; }

# need_node_packages_of FOLDER
need_node_packages_of() {
  local folder=$1
  need node nodejs
  need npm npm
  if ! node -e 'const [a, b] = process.versions.node.split(".").map(Number); process.exit(a * 100 + b < 2019 ? 1 : 0)'; then
    echo "Install Node 20.19 or later; this is $(node --version)." >&2
    return 1
  fi
  if ! cmp -s "$folder/package-lock.json" "$folder/node_modules/.installed"; then
    npm ci --prefix "$folder" --no-audit --no-fund --loglevel=error
    cp "$folder/package-lock.json" "$folder/node_modules/.installed"
  fi
}

# need_python_packages NAME PACKAGE...
need_python_packages() {
  local folder=$cache/$1
  shift
  if [[ ! -f $folder/installed || $(<"$folder/installed") != "$*" ]]; then
    python3 -m venv --clear "$folder"
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@"
    echo "$*" >"$folder/installed"
  fi
  PATH=$folder/bin:$PATH
}

# need_conda_packages NAME PACKAGE...
need_conda_packages() {
  local folder=$cache/$1
  shift
  if [[ ! -f $folder/installed || $(<"$folder/installed") != "$*" ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "Install micromamba, which fetches this from conda-forge: $*" >&2
      return 1
    fi
    rm -rf "$folder"
    micromamba create --yes --quiet --prefix "$folder" --override-channels --channel conda-forge "$@"
    echo "$*" >"$folder/installed"
  fi
  PATH=$folder/bin:$PATH
}
