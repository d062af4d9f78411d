"""Downloads a SmolLM2 model and writes it as 8-bit GGUF, without PyTorch.

usage: convert.py REPOSITORY OUTPUT
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

Q8 = gguf.GGMLQuantizationType.Q8_0


def describe(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])

    ids = tokenizer["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    kinds = [gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def read_tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The tensors of a safetensors file, widened from bfloat16, which NumPy lacks."""
    file = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(file[:8], "little")
    entries = json.loads(bytes(file[8:start]))
    entries.pop("__metadata__", None)
    for name, entry in entries.items():
        assert entry["dtype"] == "BF16", f"{name} is {entry['dtype']}"
        first, last = entry["data_offsets"]
        bits = file[start + first : start + last].view("<u2").astype("<u4") << 16
        yield name, bits.view("<f4").reshape(entry["shape"])


def interleave(weights: np.ndarray, head_size: int) -> np.ndarray:
    """llama.cpp rotates neighbouring rows of a head; the original pairs its two halves."""
    return weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)


def main(repository: str, output: str) -> None:
    def fetch(name: str) -> Path:
        return Path(hf_hub_download(repository, name))

    config = json.loads(fetch("config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "llama")
    describe(writer, config, json.loads(fetch("tokenizer.json").read_bytes()))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for original, weights in read_tensors(fetch("model.safetensors")):
        name = names.get_name(original, (".weight",))
        if "q_proj" in original or "k_proj" in original:
            weights = interleave(weights, config["hidden_size"] // config["num_attention_heads"])
        if weights.ndim == 2:
            writer.add_tensor(name, gguf.quantize(weights, Q8), raw_dtype=Q8)
        else:
            writer.add_tensor(name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
