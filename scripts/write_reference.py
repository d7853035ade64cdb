"""Writes a reference page for each of kiln's plugins, from its manifest. `make reference` runs it."""

import argparse
import re
from collections.abc import Iterator
from pathlib import Path

import kiln

ROOT = Path(__file__).resolve().parents[1]
# An op whose outputs are those of an earlier op refers to it, unless they are as few as this.
FEW_OUTPUTS = 3


def escaped(text: str) -> str:
    """As Markdown that shows the text itself, apart from its `code`."""
    return re.sub(r"[|*<\\]", r"\\\g<0>", text)


def spelled(value: object) -> str:
    """As it is written in a pipeline."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return re.sub(r"e\+?(-?)0*", r"e\1", f"{value:g}" if float(f"{value:g}") == value else repr(value))
    return str(value)


def type_of(port: kiln.Record) -> str:
    choices = [f"`{choice}`" for choice in port.get("choices", ())]
    text = ", ".join(choices if port.type == "word" and choices else [port.type, *choices])
    if "min" in port and "max" in port:
        text += f"; {spelled(port['min'])} to {spelled(port['max'])}"
    elif "min" in port or "max" in port:
        text += f"; ≥ {spelled(port['min'])}" if "min" in port else f"; ≤ {spelled(port['max'])}"
    return text + ("; one or several" if "several" in port else "")


def default_of(port: kiln.Record) -> str:
    if "default" in port:
        return f"`{spelled(port.default)}`"
    return "optional" if port.optional else "**required**"


def input_table(inputs: kiln.Record) -> Iterator[str]:
    yield from ("", "| input | type | default | meaning |", "|---|---|---|---|")
    for name, port in inputs.items():
        yield f"| `{name}` | {type_of(port)} | {default_of(port)} | {escaped(port.help)} |"


def output_table(outputs: kiln.Record) -> Iterator[str]:
    yield from ("", "| output | type | meaning |", "|---|---|---|")
    for name, port in outputs.items():
        yield f"| `{name}` | {type_of(port)}{'; not always there' if port.optional else ''} | {escaped(port.help)} |"


def page(plugin: kiln.Record) -> Iterator[str]:
    def link(op: str) -> str:
        return f"[`{plugin.name}.{op}`](#{plugin.name}{op})"

    yield f"<!-- Written by `make reference`. Edit plugins/{plugin.name}/plugin.yaml, not this page. -->"
    yield from ("", f"# `{plugin.name}` reference", "")
    yield f"{escaped(plugin.summary)}. [The guide](../{plugin.name}.md) has examples and methods."
    yield from ("", " · ".join(map(link, plugin.ops)))
    for name, op in plugin.ops.items():
        yield from ("", f"## `{plugin.name}.{name}`", "", escaped(op.summary))
        if op.inputs:
            yield from input_table(op.inputs)
        first = next(other for other in plugin.ops if plugin.ops[other].outputs == op.outputs)
        if first != name and len(op.outputs) > FEW_OUTPUTS:
            yield from ("", f"Its outputs are those of {link(first)}.")
        elif op.outputs:
            yield from output_table(op.outputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the pages go")
    folder = parser.parse_args().folder
    folder.mkdir(exist_ok=True)
    built = {plugin.name: plugin for plugin in kiln.plugins() if "problem" not in plugin}
    for manifest in sorted(ROOT.glob("plugins/*/plugin.yaml")):
        name = manifest.parent.name
        if name not in built:
            parser.error(f"the plugin {name} is broken or not built; see `kiln doctor`")
        (folder / f"{name}.md").write_text("\n".join(page(built[name])) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
