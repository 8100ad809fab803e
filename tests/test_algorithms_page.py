"""docs/algorithms.md names Sphyra's functions, so a rename must reach it."""

import ast
import re
from pathlib import Path

DOCS = Path(__file__).parents[1] / "docs"
CITATION = re.compile(r"(`\w+`(?:, `\w+`)*) in \[([\w/.]+)\]\((\.\./\2)\)")


def test_each_function_is_defined_in_the_file_that_its_row_links_to():
    tables = (DOCS / "algorithms.md").read_text(encoding="utf-8").split("\n## ", 1)[1]
    cells = re.findall(r"^\| `.* \| (.*) \|$", tables, re.MULTILINE)
    assert len(cells) > 60
    missing = []
    for citation in "; ".join(cells).split("; "):
        parts = CITATION.fullmatch(citation)
        assert parts, citation
        names, file, link = parts.groups()
        source = ast.parse((DOCS / link).read_text(encoding="utf-8"))
        defined = {node.name for node in source.body if isinstance(node, ast.FunctionDef)}
        missing += [f"{name} in {file}" for name in re.findall(r"\w+", names) if name not in defined]
    assert not missing
