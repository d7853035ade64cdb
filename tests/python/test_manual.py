"""The README and docs/: every example runs, every link leads somewhere, and the reference is up to date.

A page's examples run in order, in a folder that stands for the repository's root. CONTRIBUTING.md lists the fences.
"""

import os
import re
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

import kiln
import numpy as np
import pytest
from shell import BIN, BUILD, ROOT

PAGES = [str(path.relative_to(ROOT)) for path in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])]
FENCED = re.compile(r"^( *)(```+|~~~+)([^\n]*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)
# test_installing.py follows this guide, in an installed tree.
RUN_ELSEWHERE = {("docs/plugins.md", "sh")}
FORMULA_ARGUMENTS = {"x": np.linspace(-1, 1, 4), "y": 0.5, "n": 100}
# Building and the samples take minutes, and have their own tests. Here their names and options are checked.
SHELL_PRELUDE = f"""
make() {{ command make --dry-run -C '{ROOT}' "$@"; }}
kiln() {{ if [[ $1 == run && $2 == samples/* ]]; then command kiln check "${{@:2}}"; else command kiln "$@"; fi; }}
"""


class Example(NamedTuple):
    page: str
    line: int
    fence: str
    text: str


def examples_of(page):
    whole = (ROOT / page).read_text()
    found = [
        Example(page, whole.count("\n", 0, block.start(4)) + 1, block[3].strip(), textwrap.dedent(block[4]))
        for block in FENCED.finditer(whole)
    ]
    return [example for example in found if example.fence != "text" and (page, example.fence) not in RUN_ELSEWHERE]


def prose_of(page):
    return FENCED.sub("", Path(page).read_text())


def output_of(*command, may_fail=False):
    variables = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "HOME": os.getcwd()}
    done = subprocess.run(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=300
    )
    assert may_fail or done.returncode == 0, done.stdout
    return done.stdout


def run_shell(example):
    output_of("bash", "-euo", "pipefail", "-c", SHELL_PRELUDE + example.text)


def run_console(example):
    command, expected = example.text.removeprefix("$ ").split("\n", 1)
    assert output_of("bash", "-c", command, may_fail=True) == expected


def run_pipeline(example):
    Path("example.yaml").write_text(example.text)
    output_of(BIN / "kiln", "run", "example.yaml")


def run_python(example):
    Path("example.py").write_text(example.text)
    output_of(sys.executable, "example.py")


def run_formula(example):
    formula = kiln.Function(example.text)
    assert (
        formula(**{name: value for name, value in FORMULA_ARGUMENTS.items() if name in formula.parameters}) is not None
    )


RUNNERS = {
    "sh": run_shell,
    "console": run_console,
    "yaml": run_pipeline,
    "python": run_python,
    "python formula": run_formula,
    "cpp formula": run_formula,
}
EXAMPLES = {page: examples_of(page) for page in PAGES}


def pages_with(is_wanted):
    chosen = {page: [example for example in EXAMPLES[page] if is_wanted(example.fence)] for page in PAGES}
    return {page: examples for page, examples in chosen.items() if examples}


@pytest.fixture
def as_in_the_root(tmp_path):
    for name in ("samples", "docs"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").mkdir()
    (tmp_path / "build/bin").symlink_to(BIN)


@pytest.mark.usefixtures("as_in_the_root")
@pytest.mark.parametrize("page", pages_with(lambda fence: fence != "cpp"))
def test_the_examples_run(page):
    for example in EXAMPLES[page]:
        print(f"{page}:{example.line}")
        if example.fence != "cpp":
            assert example.fence in RUNNERS, "an example that cannot be run needs the fence `text`"
            RUNNERS[example.fence](example)


@pytest.mark.usefixtures("as_in_the_root")
def test_the_cpp_examples_run():
    """As one program, with a function for each page."""
    includes, functions = {"#include <kiln/kiln.hpp>"}, []
    for number, examples in enumerate(pages_with(lambda fence: fence == "cpp").values()):
        body = "".join(f'#line {example.line} "{example.page}"\n{example.text}' for example in examples)
        includes.update(re.findall(r"(?m)^#include.*", body))
        functions.append(f"void page_{number}() {{\n{re.sub(r'(?m)^#include.*', '', body)}}}")
    calls = "".join(f"page_{number}(); " for number in range(len(functions)))
    main = f'int main() {{ {calls}std::puts("done"); }}'
    Path("manual.cpp").write_text("\n".join(["#include <cstdio>", *sorted(includes), *functions, main]))
    library = [f"-L{BUILD}/lib", "-lkiln", f"-Wl,-rpath,{BUILD}/lib"]
    output_of("c++", "-std=c++20", f"-I{ROOT}/include", "manual.cpp", *library, "-o", "manual")
    assert functions and output_of("./manual").endswith("done\n")


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose_of(page))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        prose = prose_of(ROOT / page)
        assert "```" not in prose, f"{page} has a fence that is not closed"
        for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose)):
            target = (ROOT / page).parent / path if path else ROOT / page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page}: {path}#{anchor}")
    assert not broken


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text()
    assert not [page for page in PAGES if page != "README.md" and f"]({page})" not in readme]


def test_the_reference_is_what_the_manifests_say():
    def pages_in(folder):
        return {path.name: path.read_text() for path in folder.iterdir()}

    output_of(sys.executable, ROOT / "scripts/write_reference.py", "fresh")
    assert pages_in(ROOT / "docs/reference") == pages_in(Path("fresh")), "run `make reference`"


def test_the_chart_shows_the_measured_ratios():
    page, chart = ((ROOT / "docs" / name).read_text() for name in ("performance.md", "speed.svg"))
    measured = re.findall(r"(?m)^\| \S+ \|[^|]*\|[^|]*\| \**(\d+\.\d\d)\** \|(?:[^|\n]*\|){6}$", page)
    assert sorted(re.findall(r">(\d+\.\d\d)</text>", chart)) == sorted(measured), "run bench/chart.py"
