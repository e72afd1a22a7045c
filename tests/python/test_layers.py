"""The lint's check of the direction of includes and imports."""

import pytest

from tools.layers import LAYERS, violations

TABLE = {
    "compiler/low": [],
    "compiler/left": ["compiler/low"],
    "compiler/right": ["compiler/low"],
    "compiler/low/Top.cpp": ["compiler/low", "compiler/left"],
    "python/pliant": [],
    "python/pliant/top.py": ["python/pliant"],
}
EMPTY = [
    "compiler/low/Low.h",
    "compiler/left/Left.h",
    "python/pliant/__init__.py",
    "python/pliant/top.py",
]


@pytest.fixture
def check(tmp_path):
    def run(texts, table=TABLE):
        texts = dict.fromkeys(EMPTY, "") | texts
        for name, text in texts.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return violations(tmp_path, [tmp_path / name for name in texts], table)

    return run


def test_uses_that_the_table_allows(check):
    assert not check(
        {
            "compiler/left/A.cpp": '#include "compiler/low/Low.h"\n#include <vector>',
            "compiler/low/Top.cpp": '#include "compiler/left/Left.h"',
            "python/pliant/top.py": "import os\nfrom pliant import compile",
            "tests/Test.cpp": '#include "compiler/left/Left.h"',
        }
    )


@pytest.mark.parametrize("folder", ["compiler/low", "compiler/right"])
@pytest.mark.parametrize("header", ['"compiler/left/Left.h"', '"../left/Left.h"'])
def test_an_include_upwards_or_sideways(check, folder, header):
    assert check({f"{folder}/A.cpp": f"#include {header}"}) == [
        f"{folder}/A.cpp: {folder} may not use compiler/left/Left.h"
    ]


@pytest.mark.parametrize(
    "statement",
    [
        "import pliant.top",
        "from pliant import top",
        "from pliant.top import name",
        "from . import top",
        "from .top import name",
        "def later(): import_module('pliant.top')",
    ],
)
def test_an_import_upwards(check, statement):
    assert check({"python/pliant/low.py": statement}) == [
        "python/pliant/low.py: python/pliant may not use python/pliant/top.py"
    ]


def test_a_cycle_within_one_layer(check):
    (line,) = check(
        {"python/pliant/a.py": "import pliant.b", "python/pliant/b.py": "import pliant.a"}
    )
    assert line.startswith("a cycle: ") and "pliant/a.py -> python/pliant/b.py" in line


def test_a_new_folder_needs_a_row(check):
    assert check({"compiler/new/A.cpp": ""}) == [
        "compiler/new/A.cpp: its folder needs a row in tools/layers.py"
    ]


def test_the_table_itself_points_one_way(check):
    assert not check({}, TABLE) and not violations(None, [], LAYERS)
    assert check({}, TABLE | {"compiler/low": ["compiler/left"]}) == [
        "the layer compiler/low may use compiler/left, which is not an earlier row"
    ]
