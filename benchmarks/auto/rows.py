"""Which methods meet which problems."""

from dataclasses import dataclass, field
from typing import Any

from problems import Problems, Tasks

BASELINES = {name: {"method": name} for name in ("tent", "t3a", "shot-im", "mcc-sfd", "sdaup")}
# Batch statistics of one class ruin any method, so on sorted streams the baselines also get the source's.
STEADIED = {
    f"{name}, source statistics": {"method": name, "method.statistics": "source"}
    for name in ("tent", "shot-im", "mcc-sfd", "sdaup")
}
ABLATIONS = {
    "shift only": {"method.memories.prototypes.follow": "shift"},
    "offsets only": {"method.memories.prototypes.follow": "offsets"},
    "ungated": {"method.when": "always"},
    "not cautious": {"method.memories.prototypes.cautious": False},
    "no push to even classes": {"method.aligners.infomax.diversity": 0},
    "no consistency": {"method.aligners.consistency.weight": 0},
    "no average": {"method.memories": ["pull", "guard"]},
}


@dataclass(frozen=True)
class Row:
    tasks: Tasks
    ablations: tuple[str, ...] = ()
    others: dict[str, Any] = field(default_factory=dict)
    seeds: tuple[int, ...] = (0, 1, 2)

    @property
    def methods(self) -> dict[str, Any]:
        changed = {name: {"method": "auto", **ABLATIONS[name]} for name in self.ablations}
        return {"auto": {"method": "auto"}} | self.others | changed


def all_rows(problems: Problems) -> dict[str, Row]:
    singly = {"name": "shuffled", "batch_size": 1}
    return {
        "shuffled": Row(problems.office("shuffled"), ("shift only", "offsets only"), BASELINES),
        "sorted": Row(problems.office("sorted"), ("ungated", "not cautious"), BASELINES | STEADIED),
        "dirichlet": Row(problems.office("dirichlet"), ("ungated",)),
        "longtail": Row(problems.office("longtail"), others=BASELINES),
        "third": Row(problems.office({"name": "longtail", "ratio": 1, "missing": 0.67})),
        "singly": Row(problems.office(singly)),
        "continual": Row(problems.continual()),
        "lopsided-same": Row(problems.lopsided(same_domain=True), seeds=(0,)),
        "lopsided-other": Row(problems.lopsided(same_domain=False), ("not cautious",), seeds=(0,)),
        "offset-grows": Row(problems.offset(grows=True)),
        "offset-late": Row(problems.offset(grows=False)),
        "tables": Row(
            problems.tables(),
        ),
        "held-out": Row(problems.held_out()),
        "demo": Row(problems.demo(), ("no push to even classes", "no consistency", "no average")),
        "digits": Row(problems.digits("shuffled")),
        "digits-sorted": Row(problems.digits("sorted")),
        "digits-longtail": Row(problems.digits("longtail")),
        "digits-singly": Row(problems.digits(singly)),
    }
