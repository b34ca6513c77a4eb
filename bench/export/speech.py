"""Speech recognisers."""

from typing import Any

import transformers
from torch import Tensor

from bench.export import Call, Recipe, recipe


def whisper() -> Any:
    return transformers.AutoModelForSpeechSeq2Seq.from_pretrained("openai/whisper-tiny")


@recipe
def whisper_encoder() -> Recipe:
    call = Call(whisper().get_encoder(), lambda model, features: model(features).last_hidden_state)
    return Recipe(call, ["last_hidden_state"], dynamo=False)


@recipe
def whisper_decoder() -> Recipe:
    def decode(model: Any, tokens: Tensor, audio: Tensor) -> Any:
        return model(decoder_input_ids=tokens, encoder_outputs=(audio,), use_cache=False).logits

    return Recipe(Call(whisper(), decode), ["logits"], dynamo=True)


@recipe
def wav2vec2() -> Recipe:
    model = transformers.AutoModelForCTC.from_pretrained("facebook/wav2vec2-base-960h")
    return Recipe(Call(model, lambda model, samples: model(samples).logits), ["logits"], dynamo=False)
