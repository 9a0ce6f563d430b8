"""Convert a small instruction-tuned model from Hugging Face to the GGUF file that llama.cpp loads."""

import argparse
import json
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  The weights are bfloat16, which numpy knows only after this import.
import numpy
from huggingface_hub import hf_hub_download
from safetensors import safe_open

# The smallest of its family that calls a tool.
REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"


def fetch_json(name: str) -> Any:
    return json.loads(Path(hf_hub_download(REPOSITORY, name)).read_bytes())


def describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    setters = {
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "max_position_embeddings": writer.add_context_length,
        "num_attention_heads": writer.add_head_count,
        "num_hidden_layers": writer.add_block_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
        "bos_token_id": writer.add_bos_token_id,
        "eos_token_id": writer.add_eos_token_id,
    }
    for name, set_value in setters.items():
        set_value(config[name])


def describe_tokenizer(writer: gguf.GGUFWriter) -> None:
    tokenizer = fetch_json("tokenizer.json")
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    kinds = [gguf.TokenType.NORMAL] * len(by_id)
    for added in tokenizer["added_tokens"]:
        kinds[added["id"]] = gguf.TokenType.CONTROL
    # llama.cpp's names for byte-level BPE, and for this family's way of splitting text.
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([by_id[number] for number in range(len(by_id))])
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_add_bos_token(False)


def add_weights(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    names = gguf.TensorNameMap(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    with safe_open(hf_hub_download(REPOSITORY, "model.safetensors"), "numpy") as checkpoint:
        for name in checkpoint.offset_keys():
            tensor = checkpoint.get_tensor(name).astype(numpy.float32)
            if name.endswith(("q_proj.weight", "k_proj.weight")):
                tensor = tensor[rotary_order(len(tensor), head_size)]
            kind = gguf.GGMLQuantizationType["F32" if tensor.ndim == 1 else "Q8_0"]
            gguf_name = f"{names[name.removesuffix('.weight')]}.weight"
            writer.add_tensor(gguf_name, gguf.quantize(tensor, kind), raw_dtype=kind)


def rotary_order(rows: int, head_size: int) -> list[int]:
    """In each head, the checkpoint rotates row `i` with row `i + half`. llama.cpp wants the two adjacent."""
    half = head_size // 2
    return [
        head + i + offset for head in range(0, rows, head_size) for i in range(half) for offset in (0, half)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("target", type=Path)
    target = parser.parse_args().target
    config = fetch_json("config.json")
    # Renamed once whole, so that an interrupted build is never taken for the model.
    draft = target.with_suffix(".draft")
    writer = gguf.GGUFWriter(draft, "llama")
    describe_network(writer, config)
    describe_tokenizer(writer)
    add_weights(writer, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    draft.replace(target)


if __name__ == "__main__":
    main()
