"""Our rows go into a patch file and out again without a trace."""

import tempfile
from pathlib import Path

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from dsh_rebound.base.errors import ReboundError
from dsh_rebound.dsh.profile import patch_file as patch

ROWS = [{"insert": [{"id": "ours", "name": "/a b/插件/index.js"}]}, {"id": "x", "disabled": True}]
BLOCK_ROWS = [
    "- id: a\n  disabled: !!js \"!ctx.get('b')\"",
    "- insert:\n    - id: 插件 # why\n      name: './a b.mjs'",
    "- {id: c, config: {list: [1, 2]}}",
    "- id: d\n  config:\n    text: |\n      - one\n      # two",
    "-\n  id: e\n  config:",
    "# a remark\n\n- id: f\n  config: &shared {a: 1}",
]
FLOW_ROWS = ["{id: a}", '{"id": "b", config: {x: !!js "1 + 1"}}', "{insert: [{name: ./c.mjs}]}"]


@st.composite
def documents(draw):
    style = draw(st.sampled_from(["block", "flow", "blank"]))
    body = ""
    if style == "block":
        indent = " " * draw(st.integers(0, 4))
        rows = draw(st.lists(st.sampled_from(BLOCK_ROWS), min_size=1, unique=True))
        body = "".join(f"{indent}{line}\n" for line in "\n".join(rows).split("\n"))
    elif style == "flow":
        rows = draw(st.lists(st.sampled_from(FLOW_ROWS), max_size=3))
        gap = draw(st.sampled_from(["", " ", "\n  ", " # note, ]\n  "]))
        comma = draw(st.sampled_from(["", ","])) if rows else ""
        body = f"[{gap}{f',{gap}'.join(rows)}{comma}{gap}]" + draw(
            st.sampled_from(["\n", " # x\n"])
        )
    head = draw(st.sampled_from(["", "# 注释 - []\n", "\n\n", "---\n", "# a\n---\n"]))
    tail = draw(st.sampled_from(["", "# end\n", "\n", "...\n" if body else ""]))
    text = head + body + tail
    if draw(st.booleans()):
        text = text.removesuffix("\n")
    text = text.replace("\n", draw(st.sampled_from(["\n", "\r\n"])))
    return draw(st.sampled_from(["", "\ufeff"])) + text


def ids(path):
    return [(row.get("id"), row.get("insert")) for row in patch.rows_of(path, patch.read(path))]


@seed(5)
@settings(max_examples=150, deadline=None, database=None)
@given(st.none() | documents(), st.permutations(["one", "two"]))
def test_adding_then_removing_gives_back_the_same_bytes(text, order):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cordis.patch.yml")
        if text is not None:
            path.write_bytes(text.encode())
        before = ids(path)
        patch.add_block(path, "one", ROWS)
        patch.add_block(path, "two", ROWS[1:])
        assert ids(path) == [*before, (None, ROWS[0]["insert"]), ("x", None), ("x", None)]
        for marker in order:
            assert patch.has_block(path, marker)
            patch.remove_block(path, marker)
            assert not patch.has_block(path, marker)
        assert patch.read(path) == text


@seed(5)
@settings(max_examples=60, deadline=None, database=None)
@given(st.text())
def test_any_path_can_be_named(name):
    path = Path("cordis.patch.yml")
    assert patch.rows_of(path, patch.with_rows(path, "[]\n", [{"name": name}])) == [{"name": name}]


def test_adding_again_writes_nothing_and_new_rows_replace_the_old(tmp_path):
    path = tmp_path / "p.yml"
    path.write_text("[]\n")
    path.chmod(0o640)
    patch.add_block(path, "one", ROWS)
    written = path.stat()
    patch.add_block(path, "one", ROWS)
    assert (path.stat().st_ino, written.st_mode & 0o777) == (written.st_ino, 0o640)
    patch.add_block(path, "one", [{"id": "y"}])
    assert ids(path) == [("y", None)]


def test_rows_added_after_ours_and_a_new_layout_are_kept(tmp_path):
    path = tmp_path / "p.yml"
    path.write_text(
        "- dsh-rebound: one\n  file-was: missing\n  insert:\n    - id: ours\n# mine\n- id: theirs\n"
    )
    patch.remove_block(path, "one")
    assert path.read_text() == "# mine\n- id: theirs\n"


def test_bytes_that_are_not_utf8_are_kept(tmp_path):
    path = tmp_path / "p.yml"
    original = "# 注释\n- id: a\n".encode("gbk")
    path.write_bytes(original)
    patch.add_block(path, "one", ROWS)
    patch.remove_block(path, "one")
    assert path.read_bytes() == original


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("- id: a\n- id: [b\n", "not valid YAML at line 3"),
        ("- key: hunter2\n  key: hunter3\n", "duplicate key"),
        ("- id: a\n\tkey: hunter2\n", "line 2 .found a tab"),
        ("id: a\n", "not a YAML list"),
        ("- 3\n", "not a YAML list"),
    ],
)
def test_a_broken_file_is_named_and_left_alone(tmp_path, text, cause):
    path = tmp_path / "p.yml"
    path.write_text(text)
    with pytest.raises(ReboundError, match=cause) as caught:
        patch.add_block(path, "one", ROWS)
    assert str(path) in caught.value.message
    assert "hunter" not in caught.value.message
    assert path.read_text() == text
