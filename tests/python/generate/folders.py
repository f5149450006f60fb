"""Tiny seeded language models, in the folders that each exporter writes. A token is a byte."""

import json

import numpy as np
import onnx
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from support.graphs import build, normal
from support.quantized import MICROSOFT, run_onnxruntime

SPECIAL = ["<s>", "<end>"]
START, END, VOCABULARY = 256, 257, 258
CONTEXT, LAYERS, WIDTH, HEAD = 1200, 2, 32, 16
TEMPLATE = """{{ bos_token }}{% for message in messages %}
{{ message.role }}: {{ message.content }}{{ eos_token }}{% endfor %}
{% if add_generation_prompt %}assistant: {% endif %}"""
PARTS = [f"{layer}.{part}" for layer in range(LAYERS) for part in ("key", "value")]
PRESENTS = ", ".join(f"present_{part.replace('.', '_')}" for part in PARTS)


def byte_tokenizer():
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL)
    return tokenizer


def _weights():
    angles = np.arange(CONTEXT)[:, None] * 0.5 ** np.arange(HEAD // 2)
    widths = {"q": WIDTH, "k": HEAD, "v": HEAD}
    return {
        "table": normal(VOCABULARY, WIDTH),
        "places": normal(CONTEXT, WIDTH),
        "head": normal(WIDTH, VOCABULARY) / 4,
        "cosines": np.float32(np.cos(angles)),
        "sines": np.float32(np.sin(angles)),
        "one": [1],
        "second": 1,
    } | {
        f"w{name}{n}": normal(WIDTH, width, seed=3 * n + seed) / 4
        for n in range(LAYERS)
        for seed, (name, width) in enumerate(widths.items())
    }


def _body(first, attend):
    """`first` makes x0, and `attend` makes a{n} and the presents from q{n}, k{n} and v{n}."""
    layer = f"""q@ = MatMul(x@, wq@)  k@ = MatMul(x@, wk@)  v@ = MatMul(x@, wv@)  {attend}
                t@ = Tanh(a@)  x# = Add(x@, t@)"""
    layers = (layer.replace("@", str(n)).replace("#", str(n + 1)) for n in range(LAYERS))
    return f"{first} {' '.join(layers)}  logits = MatMul(x{LAYERS}, head)"


def _model(inputs, body, outputs=f"logits, {PRESENTS}", **more):
    """With the dots in names that exporters write, and the parser does not take."""
    model = build(inputs, body, outputs, opset=23, **_weights(), **more)
    model.opset_import.add(domain=MICROSOFT, version=1)
    model.graph.output[0].CopyFrom(
        onnx.helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [None] * 3)
    )
    names = {f"past_{part.replace('.', '_')}": f"past_key_values.{part}" for part in PARTS}
    names |= {f"present_{part.replace('.', '_')}": f"present.{part}" for part in PARTS}
    _rename(model.graph, names)
    return model


def _rename(graph, names):
    for value in [*graph.input, *graph.output]:
        value.name = names.get(value.name, value.name)
    for node in graph.node:
        for side in (node.input, node.output):
            side[:] = [names.get(name, name) for name in side]
        for attribute in node.attribute:
            if attribute.HasField("g"):
                _rename(attribute.g, names)


def _inputs(new="new", head=HEAD, has_past=True, has_positions=True):
    inputs = [f"int64[batch, {new}] input_ids", "int64[batch, total] attention_mask"]
    inputs += [f"int64[batch, {new}] position_ids"] * has_positions
    pasts = [f"float[batch, 1, past, {head}] past_{part.replace('.', '_')}" for part in PARTS]
    return ", ".join(inputs + pasts * has_past)


def grouped(recurs=False):
    """As genai's builder writes one. It may also carry a sum of all its tokens' embeddings."""
    first = """count = ReduceSum<keepdims=0>(attention_mask, one)  last = Sub(count, one)
        lasts = Cast<to=6>(last)  shape = Shape(attention_mask)  length = Gather(shape, second)
        total = Cast<to=6>(length)  e = Gather(table, input_ids)"""
    sums = """own = CumSum(e, second)  sums = Add(own, past_sum)  wave = Sin(sums)
        x0 = Add(e, wave)  added = ReduceSum(e, one)  present_sum = Add(past_sum, added)"""
    attend = """a@, present_@_key, present_@_value =
        com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1, do_rotary=1>(
            q@, k@, v@, past_@_key, past_@_value, lasts, total, cosines, sines)"""
    return _model(
        _inputs(head="kv_cache_dim", has_positions=False)
        + f", float[batch, 1, {WIDTH}] past_sum" * recurs,
        _body(f"{first} {sums if recurs else 'x0 = Identity(e)'}", attend),
        f"logits, {PRESENTS}" + ", present_sum" * recurs,
    )


def _plain_body(has_past=True, is_causal=True):
    past = "past_@_key, past_@_value" if has_past else '"", ""'
    attend = f"""a@, present_@_key, present_@_value =
        Attention<q_num_heads=2, kv_num_heads=1, is_causal={int(is_causal)}>(
            q@, k@, v@, "", {past})"""
    first = "e = Gather(table, input_ids)  p = Gather(places, position_ids)  x0 = Add(e, p)"
    return _body(first, attend)


def plain():
    """As optimum writes one: each present is its past, and then the new rows."""
    return _model(_inputs(), _plain_body())


def starting():
    return _model(_inputs(has_past=False), _plain_body(has_past=False))


def stateless():
    return _model(_inputs(has_past=False), _plain_body(has_past=False), "logits")


def continuing():
    """Traced for one token, and so without the causal mask."""
    return _model(_inputs(new=1), _plain_body(is_causal=False))


def merged():
    def branch(prefix, **options):
        graph = build(_inputs(), _plain_body(**options), f"logits, {PRESENTS}").graph
        made = (name for node in graph.node for name in node.output)
        _rename(graph, {name: prefix + name for name in made})
        _rename(graph, {f"past_{p.replace('.', '_')}": f"past_key_values.{p}" for p in PARTS})
        del graph.input[:]
        return graph

    body = f"logits, {PRESENTS} = If(use_cache_branch)"
    model = _model(f"{_inputs()}, bool[1] use_cache_branch", body)
    branches = {
        "then_branch": branch("later_", is_causal=False),
        "else_branch": branch("first_", has_past=False),
    }
    model.graph.node[0].attribute.extend(
        map(onnx.helper.make_attribute, branches, branches.values())
    )
    return model


def write(folder, files):
    """Models, texts, and other values as JSON. With None, a file is removed."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if content is None:
            path.unlink()
        elif isinstance(content, onnx.ModelProto):
            onnx.save(content, path, save_as_external_data=True, location=f"{path.name}_data")
        else:
            path.write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def _text_files():
    return {
        "tokenizer.json": byte_tokenizer().to_str(),
        "tokenizer_config.json": {"bos_token": "<s>", "eos_token": {"content": "<end>"}},
        "chat_template.jinja": TEMPLATE,
    }


def genai_config(end=END, **search):
    def patterns(side, stem):
        return {f"{side}_{part}_names": f"{stem}.%d.{part}" for part in ("key", "value")}

    decoder = {
        "filename": "model.onnx",
        "head_size": HEAD,
        "num_hidden_layers": LAYERS,
        "inputs": {"input_ids": "input_ids"} | patterns("past", "past_key_values"),
        "outputs": {"logits": "logits"} | patterns("present", "present"),
    }
    return {
        "model": {"context_length": CONTEXT, "eos_token_id": end, "decoder": decoder},
        "search": {"do_sample": False, "past_present_share_buffer": True} | search,
    }


def genai(folder, model=grouped, **search):
    files = {"model.onnx": model(), "genai_config.json": genai_config(**search)}
    return write(folder, files | _text_files())


def optimum(folder, files):
    config = {"max_position_embeddings": CONTEXT, "eos_token_id": END}
    made = {name: model() for name, model in files.items()}
    return write(folder, made | {"config.json": config} | _text_files())


# For each layout, what writes its folder, and a model that reads a whole sequence to the same end.
LAYOUTS = {
    "genai": (genai, grouped),
    "genai, unshared": (lambda f: genai(f, past_present_share_buffer=False), grouped),
    "genai, recurrent": (lambda f: genai(f, lambda: grouped(True)), lambda: grouped(True)),
    "optimum": (lambda f: optimum(f, {"onnx/model.onnx": plain}), plain),
    "merged": (lambda f: optimum(f, {"decoder_model_merged.onnx": merged}), plain),
    "two files": (
        lambda f: optimum(
            f, {"decoder_model.onnx": starting, "decoder_with_past_model.onnx": continuing}
        ),
        plain,
    ),
    "no cache": (lambda f: optimum(f, {"any_name.onnx": stateless}), plain),
}


def reference_logits(model, tokens):
    """ONNX Runtime's at every position, from one run."""
    feeds = {
        "input_ids": np.array([tokens]),
        "attention_mask": np.ones((1, len(tokens)), np.int64),
        "position_ids": np.arange(len(tokens))[None],
        "past_sum": np.zeros((1, 1, WIDTH), np.float32),
    } | {f"past_key_values.{part}": np.zeros((1, 1, 0, HEAD), np.float32) for part in PARTS}
    return run_onnxruntime(model, {i.name: feeds[i.name] for i in model.graph.input})[0][0]


def some_tokens(count, seed=0):
    return np.random.default_rng(seed).integers(0, 256, count).tolist()
