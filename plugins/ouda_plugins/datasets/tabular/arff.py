"""Weka's ARFF files, through SciPy."""

import html
import io
import re
from pathlib import Path

import numpy as np

from ouda_core import UserError
from ouda_plugins.datasets.reading.text_rows import lines
from ouda_plugins.datasets.tabular.grid import BETWEEN, Grid, TextGrid


def read_arff(path: Path) -> Grid:
    from scipy.io import arff

    written = [line.strip() for line in lines(path)]
    start = next((place + 1 for place, line in enumerate(written) if line.lower().startswith("@data")), None)
    if start is None:
        raise UserError(f"{path} has no line `@data`, so it is not an ARFF file.")
    # SciPy takes only single quotes around a name, and only double ones in rows if the first row has none.
    written[:start] = [re.sub(r'^(@\w+\s+)"([^"]*)"', r"\1'\2'", line) for line in written[:start]]
    written[start:] = [re.sub(r"'([^']*)'", r'"\1"', line) for line in written[start:]]
    used = [place for place in range(start, len(written)) if written[place][:1] not in ("", "%")]
    if sparse := [place for place in used if written[place].startswith("{")]:
        raise UserError(f"{path}, line {sparse[0] + 1}: sparse ARFF is not read. Save it as CSV or LIBSVM.")
    # SciPy keeps names as ASCII bytes.
    file = io.StringIO("\n".join([*written, ""]).encode("ascii", "xmlcharrefreplace").decode())
    try:
        data, meta = arff.loadarff(file)
    except NotImplementedError:
        raise UserError(f"{path} has a `string` attribute, which is not read. Save it as CSV.") from None
    except (arff.ArffError, ValueError, IndexError) as error:
        line = file.getvalue().count("\n", 0, file.tell())
        cause = "the row has too few values" if isinstance(error, IndexError) else html.unescape(str(error))
        raise UserError(f"{path}, line {line}: {cause}.") from None
    names = meta.names()
    for place in used:  # SciPy drops what is left over.
        if re.sub(r'"[^"]*"', "_", written[place]).partition("%")[0].rstrip(", ").count(",") >= len(names):
            raise UserError(f"{path}, line {place + 1}: the row has more than the {len(names)} attributes.")
    header = [html.unescape(name) for name in names]
    return TextGrid(
        path=path,
        header=header,
        label=header[-1] if meta.types()[-1:] == ["nominal"] else None,
        rows=[BETWEEN.join(cells) for cells in zip(*(_texts(data[name]) for name in names), strict=True)],
        lines=[place + 1 for place in used],
    )


def _texts(column: np.ndarray) -> list[str]:
    if column.dtype.kind == "f":
        return ["?" if value != value else repr(value).removesuffix(".0") for value in column.tolist()]
    return [html.unescape(text) for text in column.astype(str).tolist()]
