import pytest

import architecture_page
import operators_page
from check_layers import violations
from tidy import verdict_name


def write_tree(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


@pytest.mark.parametrize(
    ("file", "header", "allowed"),
    [
        ("src/ir/a.cpp", "src/ir/b.hpp", True),
        ("src/schedule/cpu/a.cpp", "src/base/b.hpp", True),
        ("src/base/a.cpp", "include/plait/b.hpp", True),
        ("src/codegen/llvm/a.cpp", "src/runtime/abi.h", True),
        ("src/driver/a.cpp", "src/runtime/pool.hpp", True),
        ("python/a.cpp", "include/plait/b.hpp", True),
        ("src/ir/a.hpp", "src/fuse/b.hpp", False),
        ("src/codegen/a.cpp", "src/lower/b.hpp", False),
        ("src/lower/a.cpp", "src/runtime/pool.hpp", False),
        ("src/runtime/a.cpp", "include/plait/b.hpp", False),
        ("src/cli/a.cpp", "src/base/b.hpp", False),
        ("python/a.cpp", "src/driver/b.hpp", False),
        ("include/plait/a.hpp", "src/base/b.hpp", False),
    ],
)
def test_includes_run_down_the_layers(tmp_path, file, header, allowed):
    text = f'#include <vector>\n#include "{header.partition("/")[2]}"\n'
    found = list(violations(write_tree(tmp_path, {file: text, header: ""})))
    expected = [] if allowed else [f"{file}:2: includes {header}"]
    assert [line.partition(",")[0] for line in found] == expected


@pytest.mark.parametrize("spelling", ['"../fuse/b.hpp"', "<fuse/b.hpp>"])
def test_another_spelling_is_the_same_include(tmp_path, spelling):
    write_tree(tmp_path, {"src/ir/a.cpp": f"#include {spelling}", "src/fuse/b.hpp": ""})
    assert len(list(violations(tmp_path))) == 1


@pytest.mark.parametrize(
    ("file", "text", "allowed"),
    [
        ("src/optimize/a.cpp", "if (target.gpu) return;", False),
        ("src/driver/report/a.cpp", "return target_.trainium ? 0 : 1;", False),
        ("src/lower/a.cpp", 'if (target.name() == "cuda") return;', False),
        ("src/codegen/a.cpp", "if (gpu.dialect == target::Dialect::Hip) return;", False),
        ("src/fuse/a.cpp", '#include "fuse/gpu/b.hpp"', False),
        ("src/schedule/cpu/a.cpp", '#include "fuse/gpu/b.hpp"', False),
        ("src/schedule/gpu/a.cpp", '#include "fuse/gpu/b.hpp"', True),
        ("src/optimize/gpu/a.cpp", "return arrange(graph, *target.gpu);", True),
        ("src/driver/compile/machines.cpp", "if (target.gpu) return;", True),
        ("src/lower/a.cpp", "if (gpu.has_f64) return target.name();", True),
    ],
)
def test_shared_code_does_not_ask_which_machine_it_serves(tmp_path, file, text, allowed):
    found = violations(write_tree(tmp_path, {file: text, "src/fuse/gpu/b.hpp": ""}))
    assert [line.partition(" ")[0] for line in found] == ([] if allowed else [f"{file}:1:"])


def test_a_new_folder_must_be_given_a_layer(tmp_path):
    (found,) = violations(write_tree(tmp_path, {"src/misc/a.cpp": ""}))
    assert "no layer" in found


TREE = {
    ".clang-tidy": "",
    "src/ir/a.cpp": '#include "ir/a.hpp"\n',
    "src/ir/a.hpp": '#include "plait/deep.hpp"\n',
    "include/plait/deep.hpp": "",
    "src/ir/unrelated.hpp": "",
}


def verdict(root, changes=None, flags="-O1", version="19"):
    write_tree(root, TREE | (changes or {}))
    return verdict_name(root / "src/ir/a.cpp", f"c++ -I{root}/src {flags}", version, root)


def test_a_verdict_is_shared_by_clones_and_outlasts_unrelated_changes(tmp_path):
    assert verdict(tmp_path / "a") == verdict(tmp_path / "b", {"src/ir/unrelated.hpp": "int x;"})


def test_a_verdict_depends_on_all_that_decides_it(tmp_path):
    files = [".clang-tidy", "src/ir/a.cpp", "src/ir/a.hpp", "include/plait/deep.hpp"]
    verdicts = [verdict(tmp_path, {file: TREE[file] + " "}) for file in files]
    verdicts += [verdict(tmp_path), verdict(tmp_path, flags="-O2"), verdict(tmp_path, version="20")]
    assert len(set(verdicts)) == len(verdicts)


def test_the_page_of_operators_is_current():
    page = operators_page.PAGE.read_text()
    assert operators_page.updated(page) == page, "run `make docs`"


def test_the_listings_of_the_architecture_page_are_what_plait_prints():
    page = architecture_page.PAGE.read_text()
    stages = {stage for _, _, stage in architecture_page.LISTING.findall(page)}
    assert stages == {"graph", "optimized", "fused", "scheduled", "lowered", "source", "assembly"}
    emptied = architecture_page.LISTING.sub(r"\1", page)
    assert architecture_page.updated(emptied) == page, "run `make docs`"


def test_an_excerpt_marks_each_cut():
    lines = ["a", "  b", "  c", "d", "e", "f"]
    runs = [("a", "a"), ("c", "d"), ("e", "e")]
    assert architecture_page.excerpt(lines, runs) == ["a", "  ...", "  c", "d", "e", "..."]
