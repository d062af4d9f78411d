# Chooses a slot and starts it. systemd/bothy_system/slots.py writes the two sectors read here.

if test "${board}" = rpi; then
  setenv text_at 0x02500000; setenv initrd_at 0x03000000; setenv kernel_at 0x04000000; setenv kernel_comp_addr_r 0x0a000000
else
  setenv text_at 0x42500000; setenv initrd_at 0x43000000; setenv kernel_at 0x44000000; setenv kernel_comp_addr_r 0x4a000000
fi
setenv kernel_comp_size 0x2000000

setenv kept; setenv try; setenv options; setenv trial
if load ${devtype} ${devnum}:1 ${text_at} kernel.txt; then env import -t -r ${text_at} ${filesize} options; fi
${devtype} dev ${devnum}
if ${devtype} read ${text_at} 0x800 1; then env import -t ${text_at} 0x200 kept; fi
if ${devtype} read ${text_at} 0x1000 1; then env import -t ${text_at} 0x200 try; fi

# Returns only if the slot cannot be loaded.
setenv start_slot '
  if test ${slot} = a; then setenv part 2; else setenv part 3; fi;
  echo bothy: starting slot ${slot} ${trial};
  setenv bootargs bothy.slot=${slot} ${trial} panic=5 quiet net.ifnames=0 systemd.getty_auto=no ${options};
  load ${devtype} ${devnum}:${part} ${kernel_at} vmlinuz &&
  load ${devtype} ${devnum}:${part} ${initrd_at} initrd &&
  booti ${kernel_at} ${initrd_at}:${filesize} ${fdt_addr}'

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
