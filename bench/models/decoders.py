"""Language models: as checkpoints, in the folders of onnxruntime-genai's builder, and as GGUF."""

import json
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path
from typing import Any

from bench.models.cache import cached

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
_TINY = {
    "hidden_size": 128,
    "intermediate_size": 256,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 32,
    "max_position_embeddings": 1024,
    "initializer_range": 0.1,
}
_WINDOWS = {"sliding_window": 16, "layer_types": ["sliding_attention", "full_attention"]}
_CONVOLUTIONS = {"layer_types": ["conv", "full_attention"]}
_EXPERTS = {
    "num_experts": 6,
    "num_experts_per_tok": 2,
    "num_dense_layers": 0,
    "moe_intermediate_size": 64,
}
_SHARED_EXPERTS = {
    "layer_types": ["attention"] * 2,
    "num_local_experts": 4,
    "num_experts_per_tok": 2,
    "shared_intermediate_size": 128,
    "position_embedding_type": "rope",
}
# Each has seeded weights, and SmolLM2's tokenizer. By name, its type in transformers and its sizes.
FAMILIES: dict[str, tuple[str, dict[str, Any]]] = {
    "tiny-qwen3": ("qwen3", _TINY),
    "tiny-phi3": ("phi3", _TINY | {"original_max_position_embeddings": 1024}),
    "tiny-gemma2": ("gemma2", _TINY | _WINDOWS | {"query_pre_attn_scalar": 32}),
    "tiny-lfm2": ("lfm2", _TINY | _CONVOLUTIONS),
    "tiny-lfm2-moe": ("lfm2_moe", _TINY | _CONVOLUTIONS | _EXPERTS),
    "tiny-granite": ("granitemoehybrid", _TINY | _SHARED_EXPERTS),
}
_SEEDED = FAMILIES | {
    "llama-1b": (
        "llama",
        {
            "hidden_size": 2048,
            "intermediate_size": 8192,
            "num_hidden_layers": 16,
            "num_attention_heads": 16,
            "num_key_value_heads": 4,
            "max_position_embeddings": 8192,
            "tie_word_embeddings": True,
        },
    )
}


def checkpoint(name: str) -> Path:
    """Of "smollm2", "llama-1b" or one of `FAMILIES`."""
    if name != "smollm2":
        return cached(f"{name}-checkpoint", partial(_write_seeded, *_SEEDED[name]))
    from huggingface_hub import snapshot_download, utils

    utils.disable_progress_bars()
    return Path(snapshot_download(SMOLLM2, allow_patterns=["*.json", "*.safetensors", "*.txt"]))


def genai_folder(name: str, precision: str = "int4") -> Path:
    def build(folder: Path) -> None:
        paths = ["-i", checkpoint(name), "-o", folder, "-c", folder.with_name("cache")]
        options = ["-p", precision, "-e", "cpu", "--extra_options", "hf_token=false"]
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder"]
        done = subprocess.run(
            [*builder, *map(str, paths), *options], capture_output=True, text=True
        )
        if done.returncode != 0:
            raise RuntimeError(f"genai's builder failed on {name}:\n{done.stderr[-2000:]}")

    return cached(f"{name}-{precision}", build)


def gguf_file(name: str) -> Path:
    """In Q4_0, by llama.cpp's own quantizer."""

    def write(path: Path) -> None:
        import llama_cpp

        whole = path.with_name("f16.gguf")
        _write_llama(checkpoint(name), whole)
        options = llama_cpp.llama_model_quantize_default_params()
        options.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0
        llama_cpp._logger.set_verbose(False)
        if llama_cpp.llama_model_quantize(bytes(whole), bytes(path), options) != 0:
            raise RuntimeError(f"llama.cpp cannot quantize {name}")

    return cached(f"{name}-q4_0.gguf", write)


def _write_seeded(kind: str, sizes: dict[str, Any], folder: Path) -> None:
    import torch
    import transformers

    original = checkpoint("smollm2")
    theirs = json.loads((original / "config.json").read_text())
    tokens = {key: theirs[key] for key in theirs if key.endswith(("_token_id", "vocab_size"))}
    config = transformers.AutoConfig.for_model(kind, **tokens, **sizes)
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(folder)
    for file in original.glob("tokenizer*.json"):
        shutil.copyfile(file, folder / file.name)


def _write_llama(source: Path, path: Path) -> None:
    """A checkpoint of Llama's architecture, in f16."""
    import gguf
    import transformers

    model = transformers.LlamaForCausalLM.from_pretrained(source)
    config = model.config
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_dimension_count(config.head_dim)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    pieces = json.loads((source / "tokenizer.json").read_text())["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(pieces["vocab"], key=pieces["vocab"].get))
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in pieces["merges"]])
    writer.add_eos_token_id(config.eos_token_id)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weight = parameter.detach().half() if parameter.ndim == 2 else parameter.detach().float()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbours, where transformers rotates the halves of a head.
            weight = (
                weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
            )
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
