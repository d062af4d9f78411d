# shellcheck shell=bash
# Sourced by image/assemble: lays out the card. Updates rely on this layout, so it can never change.

boot_mib=4 slot_a_mib=128 slot_b_mib=640 data_mib=1152 end_mib=1216

# add_trees PARTS FOLDER SCRATCH: Debian's device trees, each with image/trees' additions for its processor.
add_trees() {
  local processor tree
  mkdir "$2/overlays" "$3"
  for processor in bcm2837 bcm2711 bcm2712; do
    compile_overlay "image/trees/$processor.dtso" "$3"
    for tree in "$1/usr/lib/modules/${kernel:?}/dtb/broadcom/$processor"-*.dtb; do
      fdtoverlay -i "$tree" -o "$2/${tree##*/}" "$3/$processor.dtbo"
    done
  done
  compile_overlay image/trees/bcm2712d0.dtso "$2/overlays"
  # The firmware knows some boards only by Raspberry Pi's own names for their device trees.
  cp "$2/bcm2712-d-rpi-5-b.dtb" "$2/bcm2712d0-rpi-5-b.dtb"
  cp "$2/bcm2837-rpi-zero-2-w.dtb" "$2/bcm2710-rpi-zero-2-w.dtb"
  cp "$2/bcm2837-rpi-zero-2-w.dtb" "$2/bcm2837-rpi-zero-2.dtb"
}

# make_boot PARTS OUTPUT
make_boot() {
  local files=$2.files name
  mkdir "$files"
  cp "$1"/usr/lib/raspi-firmware/{bootcode.bin,start.elf,fixup.dat,start4.elf,fixup4.dat} \
    "$1/usr/lib/u-boot/rpi_arm64/u-boot.bin" "$files"
  cp "$1/usr/share/doc/raspi-firmware/copyright" "$files/firmware-licence.txt"
  add_trees "$1" "$files" "$2.trees"
  cp image/boot/config.txt "$files"
  for name in bothy.txt kernel.txt; do sed 's/$/\r/' "image/boot/$name" >"$files/$name"; done
  # At its full length already, so that a report changes no more than its own sectors.
  printf '%-4096s' 'This card has not started a box yet.' >"$files/bothy-status.txt"
  mkimage -A arm64 -T script -C none -d image/boot/boot.cmd "$files/boot.scr" >/dev/null
  mkenvimage -s 0x4000 -o "$files/uboot.env" image/boot/uboot.txt
  mkfs.fat -F 32 -n BOTHY -h $((boot_mib * 2048)) -C "$2" $(((slot_a_mib - boot_mib) * 1024)) >/dev/null
  mcopy -s -i "$2" "$files"/* ::
}

# make_card PARTS SLOT OUTPUT
make_card() {
  (($(stat -c%s "$2") <= (slot_b_mib - slot_a_mib) << 20)) || fail "the system has outgrown its slot"
  truncate -s "${end_mib}M" "$3"
  sfdisk --quiet "$3" <<END
label: dos
${boot_mib}MiB, $((slot_a_mib - boot_mib))MiB, c, *
${slot_a_mib}MiB, $((slot_b_mib - slot_a_mib))MiB, 83
${slot_b_mib}MiB, $((data_mib - slot_b_mib))MiB, 83
${data_mib}MiB, $((end_mib - data_mib))MiB, 83
END
  make_boot "$1" "$3.boot"
  dd if="$3.boot" of="$3" bs=1M seek=$boot_mib conv=notrunc,sparse status=none
  dd if="$2" of="$3" bs=1M seek=$slot_a_mib conv=notrunc,sparse status=none
  # With the blocks, inodes and journal of the large file system that it grows into.
  mke2fs -q -F -t ext4 -T default -b 4096 -i 8192 -m 1 -J size=16 -L bothy-data \
    -E "offset=$((data_mib << 20)),nodiscard" "$3" "$((end_mib - data_mib))M" >/dev/null
}
