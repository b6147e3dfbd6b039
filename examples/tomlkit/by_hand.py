"""For hyperfine: read, edit and write each TOML file that is named, with the tomlkit of the current folder."""

import sys
from pathlib import Path

sys.path.insert(0, ".")
import tomlkit

for name in sys.argv[1:]:
    document = tomlkit.parse(Path(name).read_text(encoding="utf-8"))
    data = document.unwrap()
    document["edited"] = True
    sys.stdout.write(tomlkit.dumps(document) + tomlkit.dumps(data))
