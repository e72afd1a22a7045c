"""Small random models of transformers, and their nets, each of which is compiled once."""

import json
from functools import cache

import torch
import transformers as hf

import pliant.transformers

VOCABULARY, PAD, END = 96, 0, 1
_TOKENS = {"vocab_size": VOCABULARY, "pad_token_id": PAD, "bos_token_id": 2, "eos_token_id": END}
#: With the usual small weights, attention is near uniform and every token predicts itself.
_COMMON = {**_TOKENS, "initializer_range": 0.2, "num_hidden_layers": 2, "hidden_size": 64}
_COMMON |= {"num_attention_heads": 4, "max_position_embeddings": 2048}
SMALL = {**_COMMON, "intermediate_size": 96, "num_key_value_heads": 2}
_WINDOW = {"sliding_window": 4, "layer_types": ["sliding_attention", "full_attention"]}

CONFIGS = {
    "llama": lambda: hf.LlamaConfig(**SMALL),
    "mixtral": lambda: hf.MixtralConfig(**SMALL, num_local_experts=4),
    "qwen3_moe": lambda: hf.Qwen3MoeConfig(
        **SMALL, num_experts=8, num_experts_per_tok=3, moe_intermediate_size=32, norm_topk_prob=True
    ),
    "gemma2": lambda: hf.Gemma2Config(**SMALL, **_WINDOW, head_dim=8),
    "gemma3": lambda: hf.Gemma3TextConfig(**SMALL, **_WINDOW, head_dim=8),
    "phi": lambda: hf.PhiConfig(**SMALL),
    "opt": lambda: hf.OPTConfig(**_COMMON, ffn_dim=96, word_embed_proj_dim=32, init_std=0.2),
    # An operator of this one has to be decomposed.
    "gptj": lambda: hf.GPTJConfig(**{**_COMMON, "num_hidden_layers": 1}, rotary_dim=8),
    # This one has a longest length.
    "gpt_neo": lambda: hf.GPTNeoConfig(
        **_COMMON, attention_types=[[["global", "local"], 1]], window_size=4
    ),
    "t5": lambda: hf.T5Config(
        **_TOKENS,
        d_model=64,
        d_kv=8,
        d_ff=96,
        num_heads=4,
        num_layers=2,
        decoder_start_token_id=PAD,
        initializer_factor=2.0,
    ),
    "whisper": lambda: hf.WhisperConfig(
        **_TOKENS,
        d_model=32,
        encoder_layers=1,
        decoder_layers=2,
        num_mel_bins=8,
        encoder_attention_heads=2,
        encoder_ffn_dim=48,
        max_source_positions=20,
        decoder_attention_heads=4,
        decoder_ffn_dim=48,
        max_target_positions=32,
        decoder_start_token_id=2,
        begin_suppress_tokens=None,
        init_std=0.3,
    ),
}


def random_model(config):
    torch.manual_seed(0)
    if config.model_type == "whisper":
        return hf.WhisperForConditionalGeneration(config).eval()
    kind = hf.AutoModelForSeq2SeqLM if config.is_encoder_decoder else hf.AutoModelForCausalLM
    return kind.from_config(config).eval()


@cache
def model_and_net(name):
    model = random_model(CONFIGS[name]())
    return model, pliant.transformers.compile(model, threads=2)


def prompts(*lengths, seed=0):
    """A batch that is padded on the left."""
    random = torch.Generator().manual_seed(seed)
    ids = torch.randint(3, VOCABULARY, (len(lengths), max(lengths)), generator=random)
    mask = torch.arange(max(lengths), 0, -1) <= torch.tensor(lengths)[:, None]
    return {"input_ids": ids.where(mask, PAD), "attention_mask": mask.long()}


def assert_close(got, wanted):
    torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4 * float(wanted.abs().max()))


def assert_generates_alike(model, net, **arguments):
    results = []
    for generator in net, model:
        torch.manual_seed(0)
        results.append(generator.generate(**{"max_new_tokens": 12, **arguments}).tolist())
    assert results[0] == results[1]


def save_tokenizer(folder):
    """The words are `w3` to `w95`, and a conversation is its messages with a mark after each."""
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = ["<pad>", "<end>", "<turn>", *(f"w{number}" for number in range(3, VOCABULARY))]
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(words)}, "<pad>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    tokenizer.save(str(folder / "tokenizer.json"))
    template = "{% for message in messages %}{{ message.content }} <turn> {% endfor %}"
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": template}
    config |= {"pad_token": "<pad>", "eos_token": "<end>", "bos_token": "<turn>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
