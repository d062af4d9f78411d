"""What the image does with a card at boot, on folders: first_boot.py CARD ROOT BOTHY..."""

import json
import sys
from pathlib import Path

from bothy_image import apply, settings, system
from bothy_image.header import Header
from bothy_system import files

box = apply.Box(Path(sys.argv[2]), sys.argv[3:])
card, header = Path(sys.argv[1]), Header.under(box.root)
settings.CHIPS = box.root / settings.CHIPS.relative_to("/")
apply.take_in(box, card)
remembered = files.load(box.memory)
system.set_up(box.root, remembered)
print(json.dumps({"restarts": header.write_note(card, remembered), "faults": header.faults(remembered)}))
