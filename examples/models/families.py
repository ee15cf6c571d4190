"""Transformers models with tiny sizes and random weights, and inputs for them."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers

library: Any = transformers
Inputs = dict[str, Any]
VOCABULARY, LENGTH = 96, 12


def text() -> Inputs:
    """The second sequence is padded."""
    mask = torch.arange(LENGTH) < torch.tensor([[LENGTH], [LENGTH - 3]])
    return {"input_ids": torch.randint(3, VOCABULARY - 1, (2, LENGTH)), "attention_mask": mask.long()}


def targets() -> Inputs:
    return {"decoder_input_ids": torch.randint(3, VOCABULARY - 1, (2, 5))}


def images() -> Inputs:
    return {"pixel_values": torch.randn(2, 3, 32, 32)}


def spectra() -> Inputs:
    return {"input_features": torch.randn(2, 16, 48)}


def sounds() -> Inputs:
    return {"input_values": torch.randn(2, 400)}


@dataclass
class Family:
    kind: str
    config: dict[str, Any]
    parts: tuple[Callable[[], Inputs], ...] = (text,)

    def model(self) -> Any:
        kind = getattr(library, self.kind)
        model = kind(kind.config_class(**self.config)).eval()
        with torch.no_grad():
            for parameter in model.parameters():  # biases start at 0 and scales at 1, which would hide mistakes
                parameter.add_(0.05 * torch.randn_like(parameter))
        return model

    def takes_static_cache(self) -> bool:
        return self.kind.endswith(("ForCausalLM", "LMHeadModel")) and not self.kind.startswith("Mamba")

    def inputs(self) -> Inputs:
        return {name: value for part in self.parts for name, value in part().items()}


TOKENS: dict[str, Any] = {"vocab_size": VOCABULARY, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
WIDTH: dict[str, Any] = {"hidden_size": 64, "num_hidden_layers": 2}
LAYERS = WIDTH | {"intermediate_size": 128, "num_attention_heads": 4}
DECODER = TOKENS | LAYERS | {"num_key_value_heads": 2, "head_dim": 16}
WINDOWED = DECODER | {"sliding_window": 5, "layer_types": ["sliding_attention", "full_attention"]}
EXPERTS = {"num_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
LOCAL_EXPERTS = {"num_local_experts": 4, "num_experts_per_tok": 2}
LATENT = {"num_key_value_heads": 4, "q_lora_rank": 32, "kv_lora_rank": 16}
LATENT |= {"qk_rope_head_dim": 8, "qk_nope_head_dim": 16, "v_head_dim": 16}
ROUTED = {"n_routed_experts": 8, "num_experts_per_tok": 2, "moe_intermediate_size": 32, "first_k_dense_replace": 1}
ROUTED |= {"n_group": 4, "topk_group": 2}
DELTA: dict[str, Any] = {"layer_types": ["linear_attention", "full_attention"], "shared_expert_intermediate_size": 32}
DELTA |= {
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 4,
}
PATCHES = LAYERS | {"image_size": 32, "patch_size": 8}
TWO_SIDES = TOKENS | {"d_model": 64, "decoder_start_token_id": 1}
for side in "encoder", "decoder":
    TWO_SIDES |= {f"{side}_layers": 2, f"{side}_attention_heads": 4, f"{side}_ffn_dim": 128}
T5 = TOKENS | {"d_model": 64, "d_kv": 16, "d_ff": 128, "num_layers": 2, "num_heads": 4, "decoder_start_token_id": 0}

MAIN = {
    "llama": Family("LlamaForCausalLM", DECODER),
    "qwen3": Family("Qwen3ForCausalLM", DECODER),
    "qwen3_moe": Family("Qwen3MoeForCausalLM", DECODER | EXPERTS),
    "mixtral": Family("MixtralForCausalLM", DECODER | LOCAL_EXPERTS),
    "gemma2": Family("Gemma2ForCausalLM", WINDOWED),
    "deepseek_v3": Family("DeepseekV3ForCausalLM", TOKENS | LAYERS | LATENT | ROUTED),
    "qwen3_next": Family("Qwen3NextForCausalLM", DECODER | EXPERTS | DELTA),
    "mamba": Family("MambaForCausalLM", TOKENS | WIDTH | {"state_size": 8}),
    "gpt2": Family("GPT2LMHeadModel", TOKENS | {"n_embd": 64, "n_layer": 2, "n_head": 4}),
    "bert": Family("BertForMaskedLM", TOKENS | LAYERS),
    "t5": Family("T5ForConditionalGeneration", T5, (text, targets)),
    "vit": Family("ViTForImageClassification", PATCHES, (images,)),
    "whisper": Family(
        "WhisperForConditionalGeneration",
        TWO_SIDES | {"num_mel_bins": 16, "max_source_positions": 24},
        (spectra, targets),
    ),
    "resnet": Family(
        "ResNetForImageClassification", {"embedding_size": 16, "hidden_sizes": [32, 64], "depths": [1, 2]}, (images,)
    ),
}

STATES = {"mamba_d_state": 8, "attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 4}
STAGES: dict[str, Any] = {"image_size": 32, "depths": [2, 1]}
WAVES = LAYERS | {"conv_dim": [32, 32], "conv_stride": [5, 2], "conv_kernel": [10, 3], "num_conv_pos_embeddings": 16}
SPECIAL_TOKENS = {"cls_token_id": 1, "sep_token_id": 2}
RELATIVE = {"relative_attention": True, "position_buckets": 8, "pos_att_type": ["p2c", "c2p"]}
OTHERS = {
    "phi3": Family("Phi3ForCausalLM", DECODER),
    "gemma3": Family("Gemma3ForCausalLM", WINDOWED),
    "mistral": Family("MistralForCausalLM", DECODER | {"sliding_window": 14}),
    "olmo2": Family("Olmo2ForCausalLM", DECODER),
    "falcon": Family("FalconForCausalLM", TOKENS | LAYERS),
    "gpt_oss": Family("GptOssForCausalLM", WINDOWED | LOCAL_EXPERTS),
    "qwen2_moe": Family("Qwen2MoeForCausalLM", DECODER | EXPERTS | {"shared_expert_intermediate_size": 32}),
    "olmoe": Family("OlmoeForCausalLM", DECODER | EXPERTS),
    "deepseek_v2": Family("DeepseekV2ForCausalLM", TOKENS | LAYERS | LATENT | ROUTED),
    # Its experts' shares are not normalised, so a near tie that bf16 decides otherwise would change a token by a tenth.
    "llama4": Family("Llama4ForCausalLM", DECODER | {"num_local_experts": 2, "num_experts_per_tok": 2}),
    "mamba2": Family(
        "Mamba2ForCausalLM",
        TOKENS | WIDTH | {"state_size": 8, "num_heads": 8, "head_dim": 16, "n_groups": 2, "chunk_size": 8},
    ),
    "jamba": Family("JambaForCausalLM", DECODER | STATES),
    "modernbert": Family("ModernBertForMaskedLM", TOKENS | LAYERS | SPECIAL_TOKENS | {"local_attention": 8}),
    "deberta": Family("DebertaV2ForMaskedLM", TOKENS | LAYERS | RELATIVE),
    "bart": Family("BartForConditionalGeneration", TWO_SIDES, (text, targets)),
    "swin": Family("SwinModel", STAGES | {"embed_dim": 16, "num_heads": [2, 4], "window_size": 4}, (images,)),
    "convnext": Family("ConvNextModel", STAGES | {"num_stages": 2, "hidden_sizes": [16, 32]}, (images,)),
    "clip": Family("CLIPModel", {"text_config": TOKENS | LAYERS, "vision_config": PATCHES}, (text, images)),
    "wav2vec2": Family("Wav2Vec2ForCTC", WAVES, (sounds,)),
}
