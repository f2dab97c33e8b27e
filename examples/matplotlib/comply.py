"""Checks a pattern file against the house style. Prints each failed check, then how many there are."""

import ast
import re
import sys
from pathlib import Path

MAX_LINES = 120


def failures(text):
    for heading in ("Purpose", "Signature", "Template", "Guidance"):
        if not re.search(rf"(?m)^## {heading}\b", text):
            yield f"The section {heading} is missing."
    if len(text.splitlines()) > MAX_LINES:
        yield f"The pattern is over {MAX_LINES} lines."
    try:
        code = [ast.parse(block) for block in re.findall(r"(?ms)^```python\n(.*?)^```", text)]
    except SyntaxError as error:
        yield f"A code block is not valid Python: {error.msg}."
        return
    calls = [node for block in code for node in ast.walk(block) if isinstance(node, ast.Call)]
    names = [ast.unparse(call.func) for call in calls]
    for required in ("sns.set_theme", "sns.despine", "fig.savefig"):
        if required not in names:
            yield f"The code never calls {required}()."
    if "plt.show" in names:
        yield "The code calls plt.show()."
    for name, call in zip(names, calls, strict=True):
        if name.endswith(".legend") and "frameon=False" not in map(ast.unparse, call.keywords):
            yield "A legend has a frame: pass frameon=False."


if __name__ == "__main__":
    found = list(failures(Path(sys.argv[1]).read_text(encoding="utf-8-sig")))
    print(*found, len(found), sep="\n")
