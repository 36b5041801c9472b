"""Draw the README's plot, from the README's own example."""

import doctest
from pathlib import Path

docs = Path(__file__).parent
names = {}
for example in doctest.DocTestParser().get_examples((docs.parent / "README.md").read_text("utf-8")):
    exec(example.source, names)
names["fit"].plot().figure.savefig(docs / "_static" / "value.png", dpi=110, bbox_inches="tight")
