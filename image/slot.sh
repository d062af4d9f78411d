# shellcheck shell=bash
# Sourced by image/assemble: makes one slot, a file system that holds the kernel, initramfs, overlays and root.

# What it takes to find and mount the card, on each board and in QEMU. The watchdog's driver is also
# what reboots a Pi after a panic.
early_modules=(bcm2835_wdt bcm2835 sdhci_iproc sdhci_brcmstb pinctrl-brcmstb-bcm2712 gpio-brcmstb fixed gpio-regulator
  virtio_blk ext4 loop erofs)

# make_root PARTS ROOT BINARY VERSION PUBLIC_KEY
make_root() {
  local parts=$1 root=$2 units=$2/etc/systemd/system unit
  mkdir "$root"
  tar -xf "${base:?}" -C "$root" --numeric-owner --exclude='./dev/*' --exclude='./var/*'
  # Only two helper scripts of i2c-tools want the whole of Perl.
  rm -rf "$root"/usr/{lib/*/{perl,libperl*},share/{perl,bash-completion,zsh,lintian}} \
    "$root"/etc/{apt,dropbear,localtime,resolv.conf,machine-id,hostname} "$units"/*.wants
  cp -r --no-preserve=ownership image/root/. "$root"
  install -Dm644 -t "$root/usr/lib/bothy/bothy_image" image/bothy_image/*.py
  systemd/install-files "$3" "$root"
  cp "$root/usr/lib/systemd/system/bothy.service" "$units/bothy-candidate.service"
  printf '\n# The page for trusting the box, at http://, where browsers give no warning.\n%s\n' \
    'expose: {agent: {web: {http_listen: "[::]:80"}}}' >>"$root/usr/share/bothy/agent.yaml"
  echo "$4" >"$root/usr/share/bothy/version"
  install -m644 "$5" "$root/usr/share/bothy/update.pub"
  install -m644 image/packages.lock "$root/usr/share/bothy/"

  mkdir "$root/data"
  # Empty, for systemd to mount the box's own over. The other is the earliest that the clock can be.
  touch "$root/etc/machine-id" "$root/usr/lib/clock-epoch"
  ln -s /run/bothy/localtime "$root/etc/localtime"
  ln -s /run/bothy/environment "$root/etc/default/bothy"
  ln -s /run/systemd/resolve/stub-resolv.conf "$root/etc/resolv.conf"
  ln -s /data/system/ssh "$root/etc/dropbear"
  ln -s python3 "$root/usr/bin/python"
  systemd-sysusers --root="$root" >/dev/null 2>&1
  systemctl --quiet --root="$root" enable bothy.service bothy-system.socket bothy-{settings,wifi,ssh}.service \
    bothy-report.timer systemd-{networkd,resolved,timesyncd}.service
  # No password is set to log in with, and the rest have no work on a read-only root.
  for unit in {autovt@,getty@,ldconfig}.service proc-sys-fs-binfmt_misc.automount dev-hugepages.mount sys-kernel-{config,debug,tracing}.mount \
    systemd-{binfmt,firstboot,hwdb-update,journal-catalog-update,networkd-wait-online,random-seed,sysusers,update-done}.service; do
    ln -s /dev/null "$units/$unit"
  done
  add_modules "$parts" "$root"
  add_firmware "$parts" "$root"
}

add_modules() {
  local from=$1/usr/lib/modules/${kernel:?} to=$2/usr/lib/modules/$kernel
  mkdir -p "$to"
  cp "$from"/modules.{builtin,builtin.modinfo,order} "$to"
  grep -Ef <(sed -n 's|^[^#].*|^kernel/(&)|p' image/modules) "$from/modules.dep" | tr -d : | xargs -n1 | sort -u |
    (cd "$from" && xargs cp --parents -t "$to")
  depmod -b "$2" "$kernel"
  # The chips that a sensor line in bothy.txt may name.
  find "$to"/kernel/drivers/{hwmon,iio} -name '*.ko.xz' -exec modinfo --field alias {} + |
    sed -n 's/^i2c://p' | sort -u >"$2/usr/share/bothy/sensor-chips"
}

add_firmware() {
  local from=$1/usr/lib/firmware to=$2/usr/lib/firmware
  mkdir -p "$to"/{brcm,cypress}
  cp -P "$from"/cypress/cyfmac434{30,55}-sdio.* "$to/cypress"
  cp -P "$from"/brcm/brcmfmac434{30,55,56}-sdio.* "$to/brcm"
  for package in firmware-brcm80211 raspi-firmware u-boot-rpi busybox-static "linux-base-$kernel"; do
    install -Dm644 -t "$2/usr/share/doc/$package" "$1/usr/share/doc/$package/copyright"
  done
}

# make_initramfs PARTS FOLDER OUTPUT INIT
make_initramfs() {
  local count=100 module
  mkdir -p "$2"/{bin,dev,proc,slot,root,modules}
  cp "$1/usr/bin/busybox" "$2/bin"
  install "$4" "$2/init"
  modprobe --dirname "$1" --set-version "$kernel" --config /dev/null --show-depends --all "${early_modules[@]}" >"$2.modules"
  while read -r module; do
    count=$((count + 1))
    xz -dc "$module" >"$2/modules/$count-$(basename "$module" .xz)"
  done < <(awk '$1 == "insmod" && !seen[$2]++ { print $2 }' "$2.modules")
  (cd "$2" && find . | sort | cpio --quiet -o -H newc -R 0:0) | gzip -n >"$3"
}

# compile_overlay SOURCE FOLDER
compile_overlay() {
  dtc -q -I dts -O dtb -o "$2/$(basename "$1" .dtso).dtbo" "$1"
}

# make_slot PARTS ROOT OUTPUT
make_slot() {
  local content=$3.content source
  mkdir -p "$content/overlays"
  for source in image/overlays/*.dtso; do compile_overlay "$source" "$content/overlays"; done
  gzip -n <"$1/usr/lib/modules/$kernel/vmlinuz" >"$content/vmlinuz"
  make_initramfs "$1" "$3.initramfs" "$content/initrd" image/boot/init
  mkfs.erofs --quiet -zlz4 "$content/root.erofs" "$2"
  mke2fs -q -t ext4 -b 4096 -N 64 -m 0 -O ^has_journal,^resize_inode,^metadata_csum -L bothy-slot -d "$content" \
    "$3" "$(($(du -sm --apparent-size "$content" | cut -f1) + 2))M" >/dev/null
}
