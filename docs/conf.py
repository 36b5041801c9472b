"""Build the manual with: sphinx-build -W docs docs/_build"""

import os
from pathlib import Path

import jupytext
from docutils import nodes
from latex2mathml.converter import convert

import moml

project = "moml"
copyright = "The moml developers"
release = moml.__version__

extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build", "_notebooks"]
default_role = "code"
smartquotes = False  # quoted option names are for copying

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "force"
nb_execution_in_temp = True
nb_execution_raise_on_error = True
nb_execution_timeout = 300
nb_merge_streams = True
os.environ["TQDM_DISABLE"] = "1"  # a progress bar means nothing on a static page

napoleon_google_docstring = False
napoleon_use_ivar = True
autodoc_typehints = "none"
maximum_signature_line_length = 90
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"moml {release}"
html_static_path = ["_static"]
html_css_files = ["manual.css"]
html_copy_source = False
html_math_renderer = "mathml"


def copy_vignettes(app):
    """Sphinx reads one folder, so put each vignette in it, with a notebook to download."""
    pages, notebooks = Path(app.srcdir, "vignettes"), Path(app.srcdir, "_notebooks")
    for folder in (pages, notebooks):
        folder.mkdir(exist_ok=True)
    for source in Path(app.srcdir).parent.glob("vignettes/*.md"):
        text, page = source.read_text("utf-8"), pages / source.name
        jupytext.write(jupytext.reads(text, "myst"), notebooks / f"{source.stem}.ipynb")
        title = next(line for line in text.splitlines() if line.startswith("# "))
        link = f"{{download}}`Download as a notebook <../_notebooks/{source.stem}.ipynb>`"
        page.write_text(text.replace(title, f"{title}\n\n{link}", 1), "utf-8")


def write_mathml(writer, node):
    """MathML needs no script from the internet, so the manual reads offline."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    writer.body.append(convert(node.astext(), display=display))
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("builder-inited", copy_vignettes)
