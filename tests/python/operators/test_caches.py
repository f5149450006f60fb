"""Attention over key/value caches of a fixed capacity, which each step updates in place."""

import numpy as np
import pytest

import plait
from support.graphs import build, normal
from support.pages import touched_pages, untouched, written_pages
from support.platforms import EMULATED, on
from support.quantized import MICROSOFT, run_onnxruntime

ELEMENTS = pytest.mark.parametrize(("element", "dtype"), [("float", "f4"), ("float16", "f2")])
CACHES = ["k1", "v1", "k2", "v2"]
LAYER = "com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>"


def two_layers(element="float"):
    caches = ", ".join(f"{element}[b, 2, room, 16] past_{name}" for name in CACHES)
    model = build(
        f"""{element}[b, s, 64] q, {element}[b, s, 32] k, {element}[b, s, 32] v, {caches},
            int32[b] lasts, int32 total""",
        f"""h, k1, v1 = {LAYER}(q, k, v, past_k1, past_v1, lasts, total)
            y, k2, v2 = {LAYER}(h, v, k, past_k2, past_v2, lasts, total)""",
        "y, k1, v1, k2, v2",
    )
    model.opset_import.add(domain=MICROSOFT, version=1)
    return model


def step(caches, added, totals, dtype="f4"):
    widths = {"q": 64, "k": 32, "v": 32}
    new = {
        name: normal(len(totals), added, width, seed=seed + totals[0]).astype(dtype)
        for seed, (name, width) in enumerate(widths.items())
    }
    lengths = {"lasts": np.int32(totals) - 1, "total": np.array(max(totals), np.int32)}
    return new | lengths | {f"past_{name}": cache for name, cache in caches.items()}


@ELEMENTS
def test_grouped_attention_touches_only_the_rows_in_use(element, dtype):
    program = plait.compile(two_layers(element))
    shared = {name: untouched((1, 2, 32768, 16), dtype) for name in CACHES}
    grown = {name: np.zeros((1, 2, 0, 16), dtype) for name in CACHES}
    for added, total in [(5, 5), (1, 6), (3, 9)]:
        y = program.run(step(shared, added, [total], dtype), out=shared)["y"]
        grown = program.run(step(grown, added, [total], dtype))
        np.testing.assert_array_equal(y, grown.pop("y"))
    for name, cache in shared.items():
        assert touched_pages(cache) == 2
        np.testing.assert_array_equal(cache[:, :, :9], grown[name])


def check_stale_rows(target, moved):
    model, totals = two_layers(), [7, 3]
    is_stale = np.arange(12)[:, None] >= np.reshape(totals, (2, 1, 1, 1)) - 1
    caches = {name: normal(2, 2, 12, 16, seed=seed) for seed, name in enumerate(CACHES)}
    y, *presents = run_onnxruntime(model, step(caches, 1, totals))
    program = plait.compile(model, target)
    shared = {name: moved(np.where(is_stale, np.nan, cache)) for name, cache in caches.items()}

    apart = program.run(step(shared, 1, totals))
    np.testing.assert_allclose(apart["y"], y, 1e-4, 1e-5)
    np.testing.assert_allclose(program.run(step(shared, 1, totals), shared)["y"], y, 1e-4, 1e-5)
    for name, present in zip(CACHES, presents, strict=True):
        np.testing.assert_array_equal(apart[name], present)
        np.testing.assert_array_equal(shared[name], np.where(present == 0, np.nan, present))


def test_stale_rows_do_not_show_and_only_a_new_array_has_zeros_for_them():
    check_stale_rows("cpu", np.asarray)


@on(*EMULATED)
def test_nor_do_they_on_a_gpu(target):
    check_stale_rows(target, lambda array: plait.to_device(array, target))


@pytest.mark.parametrize(
    ("change", "message"),
    [({"lasts": np.int32([9])}, "`seqlens_k` holds 9"), ({"total": np.int32(9)}, "must be f32")],
)
def test_impossible_lengths_leave_the_caches_as_they_were(change, message):
    caches = {name: normal(1, 2, 8, 16) for name in CACHES}
    with pytest.raises(plait.InputError, match=message):
        plait.compile(two_layers()).run(step(caches, 1, [4]) | change, out=caches)
    np.testing.assert_array_equal(list(caches.values()), [normal(1, 2, 8, 16)] * 4)


@ELEMENTS
def test_the_standard_operators_update_in_place_and_hide_stale_rows(element, dtype):
    model = build(
        f"""{element}[1, 4, 1, 16] q, {element}[1, 2, 1, 16] new, int64[1] at, int64[1] count,
            {element}[1, 2, room, 16] past_k, {element}[1, 2, room, 16] past_v""",
        """k = TensorScatter(past_k, new, at)  v = TensorScatter(past_v, new, at)
           y = Attention(q, k, v, "", "", "", count)""",
        "y, k, v",
        opset=24,
    )
    program = plait.compile(model)
    k, v = (normal(1, 2, 40, 16, seed=seed).astype(dtype) for seed in (1, 2))
    k[:, :, 5:] = v[:, :, 5:] = np.nan
    feeds = {"q": normal(1, 4, 1, 16).astype(dtype), "new": normal(1, 2, 1, 16).astype(dtype)}
    feeds |= {"at": np.array([5]), "count": np.array([6])}
    wanted = program.run(feeds | {"past_k": k[:, :, :6], "past_v": v[:, :, :6]})
    y = program.run(feeds | {"past_k": k, "past_v": v}, out={"k": k, "v": v})["y"]
    np.testing.assert_allclose(y, wanted["y"], 4 * np.finfo(dtype).eps, 1e-6)
    np.testing.assert_array_equal(v[:, :, :6], wanted["v"])

    # Attention reads all of the capacity, so only writes can be counted.
    k, v = (untouched((1, 2, 32768, 16), dtype) for _ in range(2))
    program.run(feeds | {"past_k": k, "past_v": v}, out={"k": k, "v": v})
    assert written_pages(k) == written_pages(v) == 2


def test_a_table_may_be_read_between_two_updates():
    model = build(
        "float[room] table, int64[1, 1] at, int64[1] from, float[1] new",
        """once = ScatterND(table, at, new)  seen = Gather(once, from)  more = Add(seen, new)
           twice = ScatterND<reduction="add">(once, at, more)""",
        "seen, twice",
    )
    table = untouched((1 << 20,))
    feeds = {"table": table, "at": np.array([[9]]), "from": np.array([9]), "new": np.float32([2])}
    assert plait.compile(model).run(feeds, out={"twice": table})["seen"] == 2
    assert touched_pages(table) == 1 and table[9] == 6


def test_a_loop_that_carries_the_caches_gets_the_zeros():
    model = build(
        "float[1, 1, 64] q, float[1, 1, 32] new, float[1, 2, 8, 16] past, int32[1] first",
        f"""k, v, last = Loop(two, "", past, past, first) <body = b (
                int64 i, bool c, float[1, 2, 8, 16] k0, float[1, 2, 8, 16] v0, int32[1] lasts
            ) => (bool d, float[1, 2, 8, 16] k1, float[1, 2, 8, 16] v1, int32[1] fewer) {{
                d = Identity(c)  fewer = Sub(lasts, three)
                y, k1, v1 = {LAYER}(q, new, new, k0, v0, lasts, total) }}>""",
        "k, v",
        two=2,
        three=np.int32([3]),
        total=np.int32(8),
    )
    model.opset_import.add(domain=MICROSOFT, version=1)
    feeds = {"q": normal(1, 1, 64), "new": normal(1, 1, 32), "past": normal(1, 2, 8, 16)}
    k = plait.compile(model).run(feeds | {"first": np.int32([5])})["k"]
    assert k.any(axis=(0, 1, 3)).tolist() == [True] * 3 + [False] * 5


def test_a_sum_over_a_cache_whose_bounds_only_another_kernel_knows():
    model = build(
        "float[1, 1, 4] q, float[1, 1, 2] k, float[1, 1, 2] v, int32[1] lasts, int32 total",
        f"""y, k1, v1 = {LAYER}(q, k, v, "", "", lasts, total)  z = ReduceSum<keepdims=0>(v1)""",
        "y, z",
    )
    model.opset_import.add(domain=MICROSOFT, version=1)
    q, k, v = normal(1, 1, 4), normal(1, 1, 2), normal(1, 1, 2, seed=1)
    feeds = {"q": q, "k": k, "v": v, "lasts": np.int32([0]), "total": np.array(1, np.int32)}
    results = plait.compile(model, threads=1).run(feeds)
    np.testing.assert_allclose(results["y"], v.repeat(2, -1), 1e-6)
    np.testing.assert_allclose(results["z"], v.sum(), 1e-6)


@pytest.mark.parametrize("window", [-1, 700])
@pytest.mark.parametrize("room", ["room", 2600])
def test_threads_share_the_keys_of_one_query(window, room):
    layer = LAYER.replace(">", f", local_window_size={window}>")
    model = build(
        f"""float[1, 1, 64] q, float[1, 1, 32] k, float[1, 1, 32] v, float[1, 2, {room}, 16] past_k,
            float[1, 2, {room}, 16] past_v, int32[1] lasts, int32 total""",
        f"y, keys, values = {layer}(q, k, v, past_k, past_v, lasts, total)",
        "y, keys, values",
    )
    model.opset_import.add(domain=MICROSOFT, version=1)
    assert "< 512" in plait.explain(model, "fused", threads=8)
    program = plait.compile(model, threads=8)
    for total in (1, 2, 512, 513, 1024, 1213, 2600):
        caches = {name: normal(1, 2, 2600, 16, seed=seed) for seed, name in enumerate("kv")}
        expected, *_ = run_onnxruntime(model, step(caches, 1, [total]))
        for cache in caches.values():
            cache[:, :, total - 1 :] = np.nan
        found = program.run(step(caches, 1, [total]), {"keys": caches["k"], "values": caches["v"]})
        np.testing.assert_allclose(found["y"], expected, 1e-4, 1e-5)
