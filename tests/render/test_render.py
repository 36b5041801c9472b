"""The three forms of a document, and the formatting of numbers."""

import re
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest

from moml.render import numbers
from moml.render.document import Document, Fields, Grid, Paragraph
from moml.render.text import display_width

LABELS = (
    "<b>a</b> & |x|~^\\",
    "[low] dose",
    "*star",
    "$5 or $10 \\(x\\)",
    "50% #1 {a_b} \"q\" 'r' !` --",
    "5 µg ≥ é Øß β²",
    "薬剤プラセボ",
    "\\input{x}\\end{tabular}",
    "bell\a\x1b[31m\nnext\u202e",
    "W" * 90,
)
ARMS = tuple(f"Metformin plus long-acting insulin, regimen {j}" for j in range(10))


def report(arms, rows=3):
    body = [
        (f"covariate{i}", *(f"-{i}.{j}5 (0.{j}1)" for j in range(len(arms)))) for i in range(rows)
    ]
    return Document(
        arms[0],
        (
            Fields(tuple((arm, " ".join(arms)) for arm in arms[:3])),
            Paragraph(" and ".join(arms), strong=True),
            Grid(arms[1], ("", *arms), tuple(body), notes=arms[-2:]),
            Grid("", ("Arm", "n"), tuple((arm, "12") for arm in arms)),
            Grid("Nothing", ("Arm", "n"), ()),
        ),
    )


def test_a_small_table_has_its_numbers_aligned_right():
    rows = (("Rule", "1.5", "kept"), ("  薬", "-10.5", "dropped"))
    document = Document("Title", (Grid("Values", ("", "Mean", "Fate"), rows, ("A note.",)),))
    assert str(document).splitlines() == [
        "Title",
        "",
        "Values",
        "         Mean  Fate",
        "  ----  -----  -------",
        "  Rule    1.5  kept",
        "    薬  -10.5  dropped",
        "  A note.",
    ]


def test_ten_long_arms_split_into_panels_that_keep_every_number():
    document = report(ARMS)
    text = str(document)
    assert max(map(len, text.splitlines())) <= 80
    rows = [line for line in text.splitlines() if line.startswith("  covariate1")]
    assert len(rows) > 1
    found = [cell for line in rows for cell in re.split(" {2,}", line.strip())[1:]]
    assert found == list(document.blocks[2].rows[1][1:])


@pytest.mark.parametrize("seed", range(30))
def test_any_table_fits_and_loses_nothing(seed):
    rng = np.random.default_rng(seed)

    def cell(letters="ab1 薬"):
        return "".join(rng.choice(list(letters), int(rng.choice([0, 3, 12, 40, 130]))))

    k = rng.integers(1, 12)
    rows = [(cell("xy 剤"), *(cell() for _ in range(k))) for _ in range(4)]
    fields = Fields(((cell("z "), cell("z剤")),))
    text = str(Document(cell("z剤"), (fields, Grid(cell("z "), rows[0], tuple(rows[1:])))))
    assert max(len(line) + line.count("薬") + line.count("剤") for line in text.split("\n")) <= 80
    for char in "ab1薬":
        assert text.count(char) == sum(entry.count(char) for row in rows for entry in row)


def test_control_characters_do_nothing():
    document = report(LABELS)
    for form in (document.as_text(), document.as_html(), document.as_latex()):
        assert form.replace("\n", "").isprintable()
    assert max(map(display_width, str(document).splitlines())) <= 80


def test_html_keeps_labels_as_text():
    class Reader(HTMLParser):
        tags, pieces = set(), []

        def handle_starttag(self, tag, attrs):
            self.tags.add(tag)

        def handle_data(self, data):
            self.pieces.append(data)

    html = report(LABELS).as_html()
    Reader().feed(html)
    assert Reader.tags <= {"div", "p", "table", "thead", "tbody", "tr", "th", "td", "span"}
    assert all(label in "".join(Reader.pieces) for label in LABELS if label.isprintable())
    assert all(piece in "$\\" for piece in Reader.pieces if set(piece) & set("$\\"))
    assert set(re.findall(r"color:(\w+)", html)) == {"inherit"}


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
@pytest.mark.parametrize("size", ["10pt", "12pt"])
def test_latex_compiles_and_stays_on_the_page(tmp_path, size):
    every = "".join(map(chr, [*range(0x250), *range(0x370, 0x3D0), *range(0x2000, 0x2270)]))
    documents = report(LABELS), report(ARMS, rows=120), Document("", (Paragraph(every),))
    body = "".join(document.as_latex() for document in documents)
    (tmp_path / "report.tex").write_text(
        f"\\documentclass[{size}]{{article}}\\begin{{document}}{body}\\end{{document}}", "ascii"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex"]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert run.returncode == 0, run.stdout[-2000:]
    assert not re.findall("Overfull.*|Missing character.*", (tmp_path / "report.log").read_text())


def test_latex_spells_out_what_its_fonts_lack():
    latex = Document("é ≥ 薬 <", ()).as_latex()
    assert r"\'{e} $\geq$ {[}U+85AC{]} \textless{}" in latex


@pytest.mark.parametrize("power", range(-12, 15))
def test_numbers_keep_their_digits_in_any_units(power):
    values = np.array([9.996, -1.2345, 0.31, -1e-7]) * 10.0**power
    shown = list(map(numbers.formatter([*values, np.nan, np.inf]), values))
    assert np.array(shown, dtype=float) == pytest.approx(values, abs=0.0051 * values[0])
    assert len({len(text.partition(".")[2]) for text in shown}) == 1
    assert max(map(len, shown)) <= 10
    assert not any(text.startswith("-") and float(text) == 0 for text in shown)


def test_numbers_at_the_edges():
    assert numbers.formatter([])(0) == numbers.number(-0.0) == "0.00"
    assert numbers.number(-np.inf) == "-inf"
    assert [numbers.p_value(p) for p in (0, 0.00099, 0.001, 1)] == [
        "<0.001",
        "<0.001",
        "0.001",
        "1.000",
    ]
    assert [numbers.percent(s) for s in (0, 0.005, 0.995, 1)] == ["0%", "<1%", ">99%", "100%"]
    for show in (numbers.number, numbers.p_value, numbers.count, numbers.percent):
        assert show(np.nan) == "-"
