"""Published architectures, made small and given seeded weights. Each is one program."""

import gc
import re
from pathlib import Path

import pytest
import timm
import torch
import torchvision
import transformers as hf
from eager import assert_same, check, compiled

SMALL = {"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 4, "vocab_size": 99}
SMALL |= {"num_hidden_layers": 1, "bos_token_id": 1, "eos_token_id": 2, "pad_token_id": 0}
GPT2 = {"n_embd": 32, "n_head": 4, "n_layer": 1, "vocab_size": 99}
GPT2 |= {"bos_token_id": 1, "eos_token_id": 2}

VISION = {
    "resnet": lambda: torchvision.models.ResNet(torchvision.models.resnet.BasicBlock, [1] * 4),
    "mobilenet": lambda: timm.create_model("mobilenetv3_small_050"),
    "convnext": lambda: timm.models.ConvNeXt(depths=[1] * 4, dims=[8, 16, 24, 32]),
    "vit": lambda: torchvision.models.VisionTransformer(64, 16, 1, 2, 32, 48),
    "swin": lambda: torchvision.models.SwinTransformer([4, 4], 8, [2, 1], [1, 2], [4, 4]),
}
ENCODERS = {
    "bert": lambda: hf.BertModel(hf.BertConfig(**SMALL)),
    "roberta": lambda: hf.RobertaModel(hf.RobertaConfig(**SMALL)),
    "t5": lambda: hf.T5EncoderModel(hf.T5Config(vocab_size=99, d_model=32, d_kv=8, num_layers=1)),
}
DECODERS = {
    "gpt2": lambda: hf.GPT2LMHeadModel(hf.GPT2Config(**GPT2)),
    "llama": lambda: hf.LlamaForCausalLM(hf.LlamaConfig(**SMALL, num_key_value_heads=2)),
}


def seeded(model):
    """Some start with zeros, which would hide whole branches."""
    for parameter in model.parameters():
        parameter.add_(torch.randn_like(parameter) * 0.02)
    return model.eval()


def padded_text(batch, length):
    lengths = torch.arange(length, length - batch, -1)
    return torch.randint(3, 99, (batch, length)), (torch.arange(length) < lengths[:, None]).long()


@pytest.mark.parametrize("name", VISION)
def test_vision(name, programs):
    check(seeded(VISION[name]()), [torch.randn(2, 3, 64, 64)])
    assert len(programs) == 1


def test_one_program_takes_images_of_any_size(programs):
    calls = [[torch.randn(shape)] for shape in [(2, 3, 70, 90), (4, 3, 97, 75)]]
    check(seeded(VISION["resnet"]()), *calls, dynamic=True)
    assert len(programs) == 1


@pytest.mark.parametrize("name", ENCODERS)
def test_one_program_encodes_any_batch_and_length(name, programs):
    model = seeded(ENCODERS[name]())
    calls = [padded_text(2, 7), padded_text(3, 21)]
    check(lambda ids, mask: model(ids, attention_mask=mask)[0], *calls, dynamic=True)
    assert len(programs) == 1


@pytest.mark.parametrize(("name", "cache"), [("gpt2", None), ("llama", None), ("llama", "static")])
def test_generating_with_a_cache(name, cache, programs):
    model = seeded(DECODERS[name]())
    ids, mask = (t.flip(1) for t in padded_text(2, 7))

    def generate():
        settings = {"min_new_tokens": 8, "max_new_tokens": 8, "pad_token_id": 0}
        settings |= {"output_logits": True, "return_dict_in_generate": True}
        result = model.generate(ids, attention_mask=mask, cache_implementation=cache, **settings)
        return result.sequences, result.logits

    expected = generate()
    model.forward = compiled(model.forward)
    assert_same(generate(), expected)
    assert len(programs) <= 3  # For the prompt, the first step, and every length.


def anonymous_bytes():
    gc.collect()
    return int(re.search(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def test_all_the_graphs_of_a_generation_share_one_copy_of_the_weights(programs):
    config = hf.LlamaConfig(**SMALL | {"hidden_size": 1024, "intermediate_size": 8192})
    model = hf.LlamaForCausalLM(config).eval()
    model.forward = compiled(model.forward)
    model(padded_text(1, 3)[0])
    before = anonymous_bytes()
    for length in (7, 20):
        model.generate(padded_text(1, length)[0], min_new_tokens=3, max_new_tokens=3)
    assert len(programs) >= 4
    assert anonymous_bytes() - before < sum(weight.nbytes for weight in model.parameters())


def test_speech(programs):
    sizes = {"d_model": 32, "num_mel_bins": 8, "max_source_positions": 10, "vocab_size": 99}
    for side in ("encoder", "decoder"):
        sizes |= {f"{side}_layers": 1, f"{side}_attention_heads": 2, f"{side}_ffn_dim": 48}
    model = seeded(hf.WhisperModel(hf.WhisperConfig(**sizes, pad_token_id=0)))
    arguments = torch.randn(2, 8, 20), padded_text(2, 5)[0]
    check(lambda sound, ids: model(sound, decoder_input_ids=ids)[0], arguments)
    assert len(programs) == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_narrow_floats(dtype):
    model = seeded(DECODERS["llama"]()).to(dtype)
    check(lambda ids, mask: model(ids, attention_mask=mask).logits, padded_text(2, 7))
