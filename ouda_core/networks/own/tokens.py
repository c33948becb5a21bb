"""A tokenizer's output as one tensor, samples × fields × tokens, and back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from ouda_core.networks.own.copying import arguments_of, config_of, innermost
from ouda_core.networks.own.fields import by_name
from ouda_core.support.errors import UserError

_IDS, _MASK = "input_ids", "attention_mask"
_FIELDS = (_IDS, _MASK, "token_type_ids", "position_ids", "global_attention_mask")
_EXAMPLE_LENGTH = 8


@dataclass(frozen=True)
class Tokens:
    """Each value is held as a float, and one higher, so that 0 stands for padding or for an absent field."""

    fields: tuple[str, ...]
    other_arguments: frozenset[str]
    vocabulary: int | None
    padding: int
    end: int | None = None
    """The token that ends a text."""
    shape: tuple[int, ...] | None = None
    """For a module that takes one tensor of whole numbers, under any name: that of a sample that it takes."""

    @classmethod
    def of(cls, module: nn.Module) -> "Tokens | None":
        """None unless the module's `forward` takes `input_ids`."""
        arguments = set(arguments_of(module))
        if _IDS not in arguments or getattr(innermost(module), "main_input_name", _IDS) != _IDS:
            return None
        return cls(
            tuple(name for name in _FIELDS if name in arguments),
            frozenset(arguments - {*_FIELDS, "labels", "label"}),
            config_of(module, "vocab_size"),
            config_of(module, "pad_token_id") or 0,
            end if isinstance(end := config_of(module, "eos_token_id"), int) else None,
        )

    @classmethod
    def for_embeddings(cls, module: nn.Module, shape: Sequence[int] | None) -> "Tokens | None":
        """None unless the module looks whole numbers up."""
        tables = [each for each in module.modules() if isinstance(each, nn.Embedding | nn.EmbeddingBag)]
        if not tables or len(shape or ()) > 1:
            return None
        vocabulary = tables[0].num_embeddings if len(tables) == 1 else None
        return cls((_IDS,), frozenset(), vocabulary, tables[0].padding_idx or 0, shape=tuple(shape or ()))

    def example(self) -> dict[str, Tensor]:
        """Three short texts."""
        length = self.shape[0] if self.shape else _EXAMPLE_LENGTH
        ids = torch.arange(3 * length).view(3, -1) + self.padding + 1
        if self.shape is not None and not self.vocabulary:  # Several tables, each of two or more rows.
            return {_IDS: (ids + torch.arange(3)[:, None] * (length + 1)) % 2}
        if self.end not in (None, self.padding):
            ids += ids == self.end
            ids[:, -1] = self.end or 0
        return {_IDS: ids % self.vocabulary if self.vocabulary else ids}

    def pack(self, batch: Any) -> Tensor:
        """From a mapping of fields, a list of one for each text, or the ids alone; padded or not."""
        batch = by_name(batch)
        given = dict(batch) if isinstance(batch, Mapping) else {_IDS: batch}
        if _IDS not in given:
            raise UserError(f"the batch has no `{_IDS}`: give what the model's tokenizer returns")
        if refused := sorted(self.other_arguments.intersection(given)):
            raise UserError(
                f"the batch has `{refused[0]}`, but only {', '.join(self.fields)} can be passed on"
            )
        ids = _padded(given[_IDS], _IDS)
        if self.vocabulary and ids.numel() and ids.max() > self.vocabulary:
            raise UserError(
                f"the batch holds the token {int(ids.max()) - 1}, but the model knows {self.vocabulary}: "
                "use the model's own tokenizer"
            )
        fields = {_IDS: ids, _MASK: 2.0 * (ids > 0)}
        for name in given.keys() & self.fields[1:]:
            fields[name] = _padded(given[name], name).to(ids.device)
            if not torch.equal(fields[name] > 0, ids > 0):
                raise UserError(f"the batch's `{name}` must have one value for each of its `{_IDS}`")
        return torch.stack([fields.get(name, torch.zeros_like(ids)) for name in self.fields], 1)

    def call(self, module: nn.Module, packed: Tensor) -> object:
        fields = self._unpack(packed)
        return module(**fields) if self.shape is None else module(fields[_IDS])

    def _unpack(self, packed: Tensor) -> dict[str, Tensor]:
        return {
            name: torch.where(values > 0, values - 1, self.padding if name == _IDS else 0)
            for name, values in zip(self.fields, packed.long().unbind(1), strict=True)
            if values.any()
        }

    def at_last_token(self, features: Tensor, packed: Tensor) -> Tensor:
        """A decoder scores every token, and answers with the last that is not padding."""
        real = self._unpack(packed)[_IDS] != self.padding
        last = (real * torch.arange(real.shape[1], device=real.device)).argmax(1)
        return features[torch.arange(len(features), device=real.device), last]


def _padded(texts: Any, name: str) -> Tensor:
    try:
        rows = [torch.as_tensor(each) for each in texts]
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(
            "the model takes tokens: give what its tokenizer returns, such as "
            "`tokenizer(texts, padding=True, truncation=True, return_tensors='pt')`"
        ) from error
    if not rows:
        return torch.empty(0, 0)
    if any(each.ndim != 1 or not len(each) for each in rows):
        raise UserError(f"the batch's `{name}` must be texts × tokens: give [text] for a batch of one")
    padded = pad_sequence([each.float() + 1 for each in rows], batch_first=True)
    if (padded.frac() != 0).any() or int((padded > 0).sum()) != sum(map(len, rows)):
        raise UserError(f"the batch's `{name}` must hold whole numbers from 0")
    return padded
