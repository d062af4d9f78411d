# shellcheck shell=bash
# Sourced from the project's root: a private apt for arm64 Debian, and the pinned packages.

# shellcheck source=.ci/needs.sh
. .ci/needs.sh

debs=$cache/image/debs
PATH=$PATH:/usr/sbin

fail() {
  echo "$0: $*" >&2
  exit 1
}

# What building an image, and the tests that look into one, both run.
need_image_tools() {
  local tool
  for tool in cpio:cpio depmod:kmod dtc:device-tree-compiler fakeroot:fakeroot mcopy:mtools minisign:minisign mke2fs:e2fsprogs mkfs.erofs:erofs-utils \
    mkfs.fat:dosfstools mkimage:u-boot-tools sfdisk:fdisk systemd-sysusers:systemd xz:xz-utils; do
    need "${tool%:*}" "${tool#*:}"
  done
}

# Points apt at Debian for arm64, leaving this machine's own lists alone.
open_archive() {
  local folder=$cache/image/apt keyring=/usr/share/keyrings/debian-archive-keyring.gpg mirror
  # shellcheck disable=SC2016 # apt expands it.
  mirror=${DEBIAN_MIRROR:-$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)}
  [[ $mirror ]] || fail "this machine's apt names no Debian mirror; set DEBIAN_MIRROR to one"
  [[ -f $keyring ]] || fail "install the package debian-archive-keyring"
  mkdir -p "$folder/lists/partial"
  for suite in trixie trixie-updates trixie-backports; do
    echo "deb [signed-by=$keyring] $mirror $suite main non-free-firmware"
  done >"$folder/sources.list"
  echo "deb [signed-by=$keyring] ${DEBIAN_SECURITY_MIRROR:-${mirror%/}-security} trixie-security main" >>"$folder/sources.list"
  apt=(
    -o "Dir::Etc::SourceList=$folder/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$folder/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$folder"
    -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Install-Recommends=false
    -o Acquire::Check-Valid-Until=false -o "APT::Sandbox::User=$(id -un)"
  )
  apt-get "${apt[@]}" -qq update
}

# locked SECTION: lines of "SHA-256 file" from the lock.
locked() {
  awk -v section="$1" '$1 == section { print $2, $3 }' image/packages.lock
}

# Downloads what the cache lacks, and checks every package against the lock.
fetch_packages() {
  local missing=() file name version
  mkdir -p "$debs"
  while read -r _ file; do
    IFS=_ read -r name version _ <<<"$file"
    [[ -f $debs/$file ]] || missing+=("$name=${version/\%3a/:}")
  done < <(locked installed && locked unpacked)
  if ((${#missing[@]})); then
    open_archive
    (cd "$debs" && apt-get "${apt[@]}" -qq download "${missing[@]}") ||
      fail "the mirror lacks a pinned package. Run image/lock, or set DEBIAN_MIRROR to a snapshot from the date in image/packages.lock"
  fi
  { locked installed && locked unpacked; } | (cd "$debs" && sha256sum --check --quiet) ||
    fail "a package in $debs is not the pinned one; delete it"
}

# Sets `base` to a tar file of the installed packages, which takes minutes to make and is kept.
need_base() {
  local repository=$cache/image/repository as_root=() file
  base=$cache/image/base-$(locked installed | sha256sum | cut -c-16).tar
  [[ -f $base ]] && return
  need mmdebstrap mmdebstrap
  need dpkg-scanpackages dpkg-dev
  [[ $(uname -m) == aarch64 ]] || need qemu-aarch64-static qemu-user-static
  rm -rf "$repository" "$cache"/image/base-*.tar
  mkdir "$repository"
  # apt would read %3a, which stands for a version's colon, as an escape.
  while read -r _ file; do ln "$debs/$file" "$repository/${file//%3a/+}"; done < <(locked installed)
  (
    cd "$repository" || exit
    dpkg-scanpackages . >Packages
    printf 'Codename: trixie\nDate: %s\nSHA256:\n %s %s Packages\n' \
      "$(date -Ru)" "$(sha256sum <Packages | cut -d' ' -f1)" "$(stat -c%s Packages)" >Release
  )
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" image/bootstrap "$repository" "$base.partial.tar"
  mv "$base.partial.tar" "$base"
}

# Sets `parts` to a folder of the unpacked packages, which is kept too, and `kernel` to its version.
need_parts() {
  local file
  parts=$cache/image/parts-$(locked unpacked | sha256sum | cut -c-16)
  kernel=$(locked unpacked | sed -n 's/.* linux-modules-\([^_]*\)_.*/\1/p')
  [[ -d $parts ]] && return
  rm -rf "$cache"/image/parts-*
  mkdir "$parts.partial"
  while read -r _ file; do dpkg-deb --extract "$debs/$file" "$parts.partial"; done < <(locked unpacked)
  ln -s usr/lib "$parts.partial/lib"
  depmod -b "$parts.partial" "$kernel"
  mv "$parts.partial" "$parts"
}
