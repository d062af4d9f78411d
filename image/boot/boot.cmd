# Chooses a slot and starts it. systemd/bothy_system/slots.py writes the two sectors read here.

if test "${board}" = rpi; then
  setenv text_at 0x02500000; setenv initrd_at 0x03000000; setenv kernel_at 0x04000000; setenv kernel_comp_addr_r 0x0a000000
else
  setenv text_at 0x42500000; setenv initrd_at 0x43000000; setenv kernel_at 0x44000000; setenv kernel_comp_addr_r 0x4a000000
fi
setenv kernel_comp_size 0x2000000
setexpr tree_at ${text_at} + 0x100000

setenv kept; setenv try; setenv options; setenv trial; setenv overlays; setenv overlay_options
if load ${devtype} ${devnum}:1 ${text_at} kernel.txt; then env import -t -r ${text_at} ${filesize} options; fi
if load ${devtype} ${devnum}:1 ${text_at} overlays.txt; then env import -t -r ${text_at} ${filesize} overlays overlay_options; fi
${devtype} dev ${devnum}
if ${devtype} read ${text_at} 0x800 1; then env import -t ${text_at} 0x200 kept; fi
if ${devtype} read ${text_at} 0x1000 1; then env import -t ${text_at} 0x200 try; fi

# image/bothy_image/header.py names the overlays, and each slot has its own. One that fails ruins the
# tree, so they go on a copy, which is used only if all have applied.
setenv apply_overlays '
  setenv tree ${fdt_addr}; setenv applied; setenv needed; setenv failed;
  if test -n "${overlays}" && fdt move ${fdt_addr} ${tree_at} 0x100000; then
    for name in ${overlays}; do
      if load ${devtype} ${devnum}:${part} ${text_at} overlays/${name}.dtbo && fdt apply ${text_at}; then
        setenv applied ${applied}${name},;
      else
        setenv failed yes;
      fi;
    done;
    if test -n "${failed}"; then setenv applied; else setenv tree ${tree_at}; setenv needed ${overlay_options}; fi;
  fi'

# Returns only if the slot cannot be loaded.
setenv start_slot '
  if test ${slot} = a; then setenv part 2; else setenv part 3; fi;
  echo bothy: starting slot ${slot} ${trial};
  run apply_overlays;
  setenv bootargs bothy.slot=${slot} ${trial} bothy.overlays=${applied} panic=5 quiet net.ifnames=0 systemd.getty_auto=no ${needed} ${options};
  load ${devtype} ${devnum}:${part} ${kernel_at} vmlinuz &&
  load ${devtype} ${devnum}:${part} ${initrd_at} initrd &&
  booti ${kernel_at} ${initrd_at}:${filesize} ${tree}'

# The mark is wiped first, so whatever goes wrong, the next boot is the kept slot's.
if test "${try}" = a || test "${try}" = b; then
  mw.b ${text_at} 0 0x200
  if ${devtype} write ${text_at} 0x1000 1; then
    setenv slot ${try}; setenv trial bothy.trial
    run start_slot
    setenv trial
  fi
fi

if test "${kept}" = b; then setenv slot b; else setenv slot a; fi
run start_slot
if test ${slot} = a; then setenv slot b; else setenv slot a; fi
run start_slot
