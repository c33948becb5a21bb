"""What every kind of component shares: strict options."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class StrictModel(BaseModel):
    """Refuses unknown keys, NaN and later changes. Attribute docstrings become the options' help."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
    )


class Component:
    """Built from keyword options, which a nested `Options` model declares.

    An option of type `Path` that comes from a config is made absolute against the place that set it.
    """

    class Options(StrictModel):
        pass

    options: Options

    def __init__(self, **options: Any) -> None:
        self.options = self.Options(**options)

    def __repr__(self) -> str:
        changed = self.options.model_dump(exclude_defaults=True)
        return f"{type(self).__name__}({', '.join(f'{key}={value!r}' for key, value in changed.items())})"
