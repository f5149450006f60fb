"""The report on a compilation: its data, and its page in a real browser."""

import html
import json
import re
import subprocess
from itertools import combinations

import numpy as np
import pytest

import plait
from support.small_models import assert_mentions, parse, scale, scale_inputs

MARKUP = "<script>document.title = 'ran'</script><img src=x><!--<script>{{report}} & \u2028"


def block():
    """Two scans cut it into kernels, whatever the cost model thinks."""
    return parse("""
        block (float[rows, 64] x, float[64, 64] w) => (float[rows, 64] y) <int64 last = {1}> {
            [project] product = MatMul(x, w)
            [rectify] positive = Relu(product)
            [once] sums = CumSum(positive, last)
            [squash] squashed = Tanh(sums)
            [twice] more = CumSum(squashed, last)
            [residual] y = Add(more, positive)
        }""")


def names_in(data, kernel):
    return [data["nodes"][node]["name"] for node in kernel["nodes"]]


def kernel_of(data, node):
    return next(n for n, kernel in enumerate(data["kernels"]) if node in names_in(data, kernel))


def reason_between(data, first, second):
    ends = kernel_of(data, first), kernel_of(data, second)
    (edge,) = [edge for edge in data["edges"] if (edge["from"], edge["to"]) == ends]
    return edge["reason"]


def test_it_describes_the_program_that_compile_makes():
    data = plait.report(block(), dims={"rows": 256}).data
    assert (data["format"], data["version"], data["profile"]) == ("plait-report", 1, None)
    assert [(kernel["name"], names_in(data, kernel)) for kernel in data["kernels"]] == [
        (kernel.name, list(kernel.origins))
        for kernel in plait.compile(block(), dims={"rows": 256}).kernels
    ]
    first = data["kernels"][kernel_of(data, "rectify")]
    assert (first["kind"], names_in(data, first)) == ("contraction", ["project", "rectify"])
    assert first["operations"] >= 2 * 256 * 64 * 64
    assert first["stages"][-1]["name"] == "positive"
    assert data["functions"][first["launches"][0]["function"]]["calls"]
    assert data["outputs"] == [
        {"name": "y", "type": "f32[256, 64]", "kernels": [kernel_of(data, "residual")]}
    ]


@pytest.mark.parametrize(
    ("target", "language"),
    [
        ("cpu", "lowered loops"),
        ("cuda:sm_90", "CUDA"),
        ("hip:gfx942", "HIP"),
        ("opencl:pvc", "OpenCL C"),
    ],
)
def test_every_target_has_code_reasons_and_a_memory_plan(target, language):
    data = plait.report(block(), target=target, dims={"rows": 8}).data
    for kernel in data["kernels"]:
        function = data["functions"][kernel["name"]]
        assert function["language"] == language
        assert kernel["name"] in function["text"]
    assert "a scan has a kernel to itself" in reason_between(data, "rectify", "once")
    assert "only its first reader" in reason_between(data, "rectify", "residual")

    buffers, slots = data["memory"]["buffers"], data["memory"]["slots"]
    (positive,) = [buffer for buffer in buffers if buffer["name"] == "positive"]
    life = kernel_of(data, "rectify"), kernel_of(data, "residual")
    assert (positive["bytes"], positive["first"], positive["last"]) == (8 * 64 * 4, *life)
    assert len(slots) < len(buffers)
    for a, b in combinations(buffers, 2):
        assert a["slot"] != b["slot"] or a["last"] < b["first"] or b["last"] < a["first"]


def test_trainium_has_its_kernels_in_python():
    data = plait.report(products(4), target="nki").data
    assert data["memory"]["buffers"] == []
    for kernel in data["kernels"]:
        assert "@nki.jit" in data["functions"][kernel["name"]]["text"]


def products(count):
    lines = "\n".join(f"[step{n}] x{n + 1} = MatMul(x{n}, w)" for n in range(count))
    return parse(f"chain (float[256, 256] x0, float[256, 256] w) => (float x{count}) {{ {lines} }}")


@pytest.mark.parametrize(
    ("target", "said"),
    [
        ("cpu", "over 3 contractions|cost model rates"),
        ("cuda:sm_90", "no one set of loops"),
        ("nki", "no one set of tiles"),
    ],
)
def test_a_reason_is_the_fusers_own(target, said):
    edges = plait.report(products(4), target=target).data["edges"]
    reasons = [edge["reason"] for edge in edges if edge["tensor"].startswith("x")]
    assert reasons
    assert all(re.search(said, reason) for reason in reasons), reasons


def matmul(dtype, a, b):
    return parse(f"g ({dtype}[{a}] a, {dtype}[{b}] b) => ({dtype}[?, ?] y) {{ y = MatMul(a, b) }}")


def untiled_in(data):
    stages = [stage for kernel in data["kernels"] for stage in kernel["stages"]]
    return [stage["why_untiled"] for stage in stages if stage["why_untiled"] is not None]


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_90", "nki:trn2"])
def test_a_tiled_product_needs_no_excuse(target):
    assert untiled_in(plait.report(matmul("float", "64, 64", "64, 64"), target=target).data) == []


@pytest.mark.parametrize(
    ("target", "dtype", "a", "b", "said"),
    [
        ("cpu", "float", "3, 64", "64, 3", "it has 3 columns"),
        ("cpu", "float", "1, 64", "64, 64", "a vector times a matrix that is not constant"),
        ("cpu", "int64", "64, 64", "64, 64", "no register tile sums i64"),
        ("cpu", "float", "2, 64", "64, 64", "it has 12 rows or fewer"),
        ("cpu", "float", "rows, 64", "64, 64", "at sizes that give it 12 rows or fewer"),
        ("cuda:sm_90", "float", "2, 64", "64, 64", "fewer than 4 rows"),
        ("cuda:sm_90", "float", "64, 3", "3, 64", "fewer than 4 terms"),
    ],
)
def test_a_product_that_misses_its_tiles_says_why(target, dtype, a, b, said):
    model = matmul(dtype, a, b)
    (reason,) = untiled_in(plait.report(model, target=target).data)
    assert said in reason
    assert f"not tiled: {reason}" in plait.explain(model, target=target, stage="fused")


def test_edges_pass_through_a_loop():
    model = parse("""
        repeat (int64 trips, float[3] x) => (float[3] y) {
            [before] start = Exp(x)
            end = Loop(trips, , start) <body = step (int64 i, bool go, float[3] state)
                    => (bool on, float[3] next) {
                on = Identity(go)
                [inside] next = Tanh(state)
            }>
            [after] y = Neg(end)
        }""")
    data = plait.report(model).data
    assert data["kernels"][kernel_of(data, "inside")]["within"] == ["a loop"]
    assert "loop" in reason_between(data, "before", "inside")
    assert "loop" in reason_between(data, "inside", "after")


def test_figures_are_at_the_sizes_of_the_inputs():
    data = plait.report(scale(), scale_inputs(rows=7)).data
    assert data["sizes"] == {"rows": 7}
    with pytest.raises(plait.InputError, match="needs inputs"):
        plait.report(scale(), profile=True)


def test_the_command_writes_the_page_and_prints_its_data(command, save, tmp_path):
    path = save(block())
    printed = command("explain", path, "--json", "--html", "page.html", "--dim", "rows=8").stdout
    expected = plait.report(path, dims={"rows": 8})
    assert json.loads(printed) == expected.data
    assert (tmp_path / "page.html").read_text() == expected.html
    assert_mentions(command("explain", path, "--profile", status=2).stderr, "--html or --json")
    assert_mentions(command("explain", path, "--html", "no/page", status=1).stderr, "no/page")


def test_with_a_stage_the_json_is_that_stage(command, save):
    printed = command("explain", save(scale()), "--json", "--stage", "graph").stdout
    inputs = scale_inputs()
    found = plait.compile(plait.from_json(printed)).run(inputs)["y"]
    np.testing.assert_array_equal(found, inputs["x"] * inputs["gain"])


def in_browser(report, folder, script):
    """What `script`, the body of a function, returns once the page has started."""
    watch = "<script>errors = []; onerror = (message) => errors.push(message);</script>"
    probe = f"""<script>
        const all = (selector) => [...document.querySelectorAll(selector)];
        const texts = (selector) => all(selector).map((element) => element.textContent);
        const click = (element) => element.dispatchEvent(new Event("click", {{ bubbles: true }}));
        const found = (() => {{ {script} }})();
        document.body.innerHTML = "<output></output>";
        all("output")[0].textContent = JSON.stringify({{ found, errors }});
    </script>"""
    page = folder / "page.html"
    page.write_text(report.html.replace("<body>", "<body>" + watch, 1) + probe)
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    line = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", *offline, "--dump-dom"]
    line += [f"--user-data-dir={folder / 'browser'}", page.as_uri()]
    done = subprocess.run(line, capture_output=True, text=True, check=True, timeout=120)
    result = json.loads(html.unescape(re.search("<output>(.*)</output>", done.stdout, re.S)[1]))
    assert result["errors"] == []
    return result["found"]


def test_the_page_works_and_names_stay_text(tmp_path):
    model = block()
    model.graph.node[3].name = MARKUP
    model.graph.node[5].name = "<script>"
    model.graph.node[5].output[0] = model.graph.output[0].name = "</script>"
    inputs = {"x": np.ones((8, 64), np.float32), "w": np.ones((64, 64), np.float32)}
    report = plait.report(model, inputs, profile=True)
    data = report.data
    found = in_browser(
        report,
        tmp_path,
        """
        const field = all("#search")[0];
        field.value = "<img";
        field.dispatchEvent(new Event("input"));
        click(all("#tabs button")[2]);
        return {
            title: document.title,
            rows: texts(".row"),
            nodes: texts("#details .nodes code"),
            reasons: texts("#details .edge"),
            code: texts("#details .listing"),
            shown: all("#views > :not([hidden])").map((view) => view.id),
            boxes: all("#memory rect[data-kernel]").length,
            dots: all("#roofline circle").length,
            roofs: all("#roofline .roof").length,
            fetching: all("[src], link, a:not([href^='#'])").length,
            scripts: all("script").length,
        };
        """,
    )
    squash = data["kernels"][kernel_of(data, MARKUP)]
    assert (found["title"], found["fetching"], found["scripts"]) == ("model · plait", 0, 2 + 2)
    assert found["nodes"] == [MARKUP]
    assert len(found["rows"]) == 2 + len(data["kernels"]) + 1
    assert "<script>" in found["rows"][-2]
    assert found["rows"][-1].startswith("</script>")
    assert ["scan" in reason for reason in found["reasons"]] == [True, True]
    assert found["code"] == [data["functions"][squash["name"]]["text"]]
    assert (found["shown"], found["roofs"]) == (["roofline"], 1)
    assert found["boxes"] == len(data["memory"]["buffers"])
    assert found["dots"] == sum(kernel["operations"] > 0 for kernel in data["kernels"])


def test_the_page_says_why_a_product_is_not_tiled(tmp_path):
    report = plait.report(matmul("float", "3, 64", "64, 3"))
    script = 'click(all(".row").at(-2)); return texts("#details")[0];'
    assert untiled_in(report.data)[0] in in_browser(report, tmp_path, script)


def test_a_page_of_500_kernels_can_be_searched_and_followed(tmp_path):
    lines = [
        f"[scan{n}] s{n} = CumSum(x{n}, zero)\n[mix{n}] x{n + 1} = Add(s{n}, x{max(n - 3, 0)})"
        for n in range(250)
    ]
    model = parse(
        f"long (float[256, 2] x0) => (float x250) <int64 zero = {{0}}> {{ {' '.join(lines)} }}"
    )
    report = plait.report(model)
    found = in_browser(
        report,
        tmp_path,
        """
        const field = all("#search")[0];
        field.value = "mix240";
        field.dispatchEvent(new Event("input"));
        click(all("#details .edge a").at(-1));
        document.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowUp" }));
        const row = all(".row.chosen")[0].getBoundingClientRect();
        return {
            rows: all(".row[data-kernel]").length,
            nodes: texts("#details .nodes code"),
            isInView: row.top >= 0 && row.bottom <= innerHeight + 1,
            wires: all(".graph svg")[0].getBoundingClientRect().width,
        };
        """,
    )
    assert found["rows"] == len(report.data["kernels"]) >= 500
    assert (found["nodes"], found["isInView"]) == (["scan244"], True)
    assert found["wires"] < 200
