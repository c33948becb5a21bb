"""What a chooser such as `auto` may base its choice on."""

from dataclasses import dataclass

from ouda_core.interfaces.dataset import InputSpec


@dataclass(frozen=True, kw_only=True)
class Facts:
    """An entry whose target is a function gets these, and returns what a config would say in its place.

    Examples:
        >>> def careful(facts):
        ...     return "tent" if facts.inputs.kind == "images" else "source-only"
    """

    inputs: InputSpec
    """What the source's samples look like."""
    trained: str | None = None
    """`backbone.train`: `none` for the user's own model, and None while the backbone is being chosen."""
    augments: bool = False
    """Whether the backbone can make augmented views."""
    has_source: bool = True
    """Whether labelled source data is at hand to consolidate from."""
    estimator: bool = False
    """Whether the model only gives probabilities, which are its features: an estimator of vectors, or a
    function of pictures. It has no gradient and no layers."""
