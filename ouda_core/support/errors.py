"""The one error that blames the input and not the program."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(ValueError):
    """A config, file or batch is at fault. The message names the cause and the way out.

    Examples:
        >>> from ouda_core import Adapter, UserError
        >>> try:
        ...     Adapter.load("absent.ouda")
        ... except UserError as error:
        ...     print(error)
        absent.ouda: there is no such model file
    """


def suggest(wrong: str, known: Iterable[str]) -> str:
    """Name the nearest known name, or all of them when none is near."""
    names = sorted(known)
    if nearest := get_close_matches(wrong, names, n=1):
        return f"did you mean `{nearest[0]}`?"
    return f"choose from {', '.join(names)}" if names else "none is available"
