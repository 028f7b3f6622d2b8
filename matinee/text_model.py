"""Embedding items' titles and descriptions with a sentence model in ONNX."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from matinee.recommender.content.text import PROSE_FIELDS, split_year
from matinee.recommender.schema.errors import BadInput, MatineeError
from matinee.recommender.schema.items import Item

# The name of its results among an item's `vectors`.
VECTOR = "text-model"
_FILES = "tokenizer.json", "onnx/model.onnx"
_TOKENS, _CHARACTERS = 128, 2000


def text_of(item: Item) -> str:
    prose = [v for n, v in sorted(item.attributes.items()) if n.casefold() in PROSE_FIELDS]
    parts = split_year(item.title or "")[0], *(own for own in prose if isinstance(own, str))
    return ". ".join(filter(None, map(str.strip, parts)))[:_CHARACTERS]


class TextModel:
    """`name` is a folder, or a model on Hugging Face, that has the two files."""

    def __init__(self, name: str) -> None:
        try:
            import onnxruntime
            from huggingface_hub import hf_hub_download
            from tokenizers import Tokenizer, Truncation
        except ImportError:
            raise BadInput("`text_model` needs an extra: pip install 'matinee[text]'") from None
        self.name, folder, options = name, Path(name).expanduser(), onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        try:
            words, network = (
                str(folder / file) if folder.is_dir() else hf_hub_download(name, file)
                for file in _FILES
            )
            tokenizer = Tokenizer.from_file(words)
            tokenizer.truncation, tokenizer.padding = Truncation(max_length=_TOKENS), None
            self._tokenizer = tokenizer.compile()
            self._session = onnxruntime.InferenceSession(network, options)
        # These libraries raise plain Exceptions.
        except Exception as error:
            raise MatineeError(
                f"the `text_model` {name} cannot be loaded ({str(error).strip()[:200]}): name a"
                f" folder, or a model on Hugging Face, that has {' and '.join(_FILES)}"
            ) from None

    def embed(self, texts: Sequence[str]) -> list[list[float]]:
        """The mean of each text's tokens' vectors. One at a time, so that none needs padding."""
        return [self._embed(text) for text in texts]

    def _embed(self, text: str) -> list[float]:
        row = np.array([self._tokenizer.encode(text).ids], np.int64)
        known = {"input_ids": row, "attention_mask": row * 0 + 1, "token_type_ids": row * 0}
        inputs = {own.name: known[own.name] for own in self._session.get_inputs()}
        return self._session.run(None, inputs)[0][0].mean(axis=0, dtype=float).round(5).tolist()
