"""Converts SmolLM2-135M from safetensors to GGUF: to_gguf.py MODEL_FOLDER OUTPUT."""

import json
import sys
from pathlib import Path

import gguf

LAYERS, WIDTH, HEAD_SIZE, SPECIAL_TOKENS = 30, 576, 64, 17


def main(folder: Path, output: Path) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_text())["model"]
    vocabulary: dict[str, int] = tokenizer["vocab"]
    writer = gguf.GGUFWriter(output, "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(1536)
    writer.add_head_count(WIDTH // HEAD_SIZE)
    writer.add_head_count_kv(3)
    writer.add_rope_freq_base(1e5)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.__getitem__))
    writer.add_token_merges(tokenizer["merges"])
    writer.add_token_types([3] * SPECIAL_TOKENS + [1] * (len(vocabulary) - SPECIAL_TOKENS))
    writer.add_bos_token_id(1)
    writer.add_eos_token_id(2)
    writer.add_add_bos_token(False)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, LAYERS)
    for name, tensor in gguf.utility.SafetensorsLocal(folder / "model.safetensors").tensors.items():
        # bfloat16 is the upper half of a float32.
        values = (tensor.mmap_bytes().view("<u2").astype("<u4") << 16).view("<f4").reshape(tensor.shape)
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp interleaves the two halves of each rotary head.
            values = values.reshape(-1, 2, HEAD_SIZE // 2, WIDTH).swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, (".weight",)), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
