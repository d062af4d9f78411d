"""What the image does with a card at boot, on folders: first_boot.py CARD ROOT BOTHY..."""

import sys
from pathlib import Path

from bothy_image import apply, system
from bothy_system import files

box = apply.Box(Path(sys.argv[2]), sys.argv[3:])
apply.take_in(box, Path(sys.argv[1]))
system.set_up(box.root, files.load(box.memory))
