"""Wrappers, compilers, heads and inputs that hide a plain network. Each does as its plain twin does."""

import copy
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torchvision.ops import FrozenBatchNorm2d

from ouda_core import Adapter, UserError

COLOURS = torch.randn(4, 3, 1, 1, generator=torch.Generator().manual_seed(9)) / 2


class Plain(nn.Module):
    def __init__(self, norm=nn.BatchNorm2d):
        super().__init__()
        self.maps = nn.Sequential(
            nn.Conv2d(3, 8, 3), norm(8), nn.ReLU(), nn.Conv2d(8, 8, 3), norm(8), nn.ReLU()
        )
        self.fc = nn.Linear(8, 4)

    def features(self, pictures):
        return self.maps(pictures).mean((2, 3))

    def forward(self, pictures):
        return self.fc(self.features(pictures))


@pytest.fixture(scope="module")
def work():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        labels, module = torch.randperm(512) % 4, Plain()
        pictures = COLOURS[labels] + torch.randn(512, 3, 10, 10) / 2
        descent = torch.optim.Adam(module.parameters(), 0.02)
        for rows in torch.randint(256, (60, 32)):
            descent.zero_grad()
            nn.functional.cross_entropy(module(pictures[rows]), labels[rows]).backward()
            descent.step()
    return SimpleNamespace(
        module=module.eval(),
        x=pictures[:256],
        y=labels[:256],
        hazy=0.4 * pictures[256:] + 1,
        truth=labels[256:],
    )


class InFloat(nn.BatchNorm2d):
    def forward(self, values):
        return super().forward(values.float()).to(values.dtype)


class Autocasts(Plain):
    @torch.autocast("cpu")
    def forward(self, pictures):
        return super().forward(pictures)


class Tempered(Plain):
    def __init__(self, heat=1.7):
        super().__init__()
        self.heat = nn.Parameter(torch.tensor(heat))

    def forward(self, pictures):
        return (super().forward(pictures) / self.heat + torch.arange(4) * (self.heat - 1) / 9).log_softmax(1)


class EndsInConvolution(Plain):
    def forward(self, pictures):
        return nn.functional.conv2d(self.maps(pictures), self.fc.weight[..., None, None], self.fc.bias).mean(
            (2, 3)
        )


class AveragesTwo(Plain):
    def forward(self, pictures):
        maps = self.maps(pictures).flatten(2)
        return (self.fc(maps.mean(2)).softmax(1) + self.fc(maps[..., ::2].mean(2)).softmax(1)) / 2


class TrainsItself(Plain):
    def train(self, loader):
        raise AssertionError("this is a training loop")


class Frames(Plain):
    def forward(self, clips):
        return self.fc(self.features(clips.flatten(0, 1)).unflatten(0, clips.shape[:2]).mean(1))


def like(work, module):
    module.load_state_dict(work.module.state_dict(), strict=False)
    return nn.Module.train(module, False)


def compiled(part):
    def change(module):
        if part == "whole":
            return torch.compile(module, backend="eager")
        setattr(module, part, torch.compile(getattr(module, part), backend="eager"))
        return module

    return change


@pytest.mark.parametrize(
    ("make", "change"),
    [
        (lambda: Plain(FrozenBatchNorm2d), None),
        (lambda: Plain(InFloat), None),
        *(
            (kind, None)
            for kind in (Autocasts, Tempered, EndsInConvolution, AveragesTwo, TrainsItself, Frames)
        ),
        *((Plain, compiled(part)) for part in ("whole", "maps", "forward")),
        (Plain, nn.DataParallel),
    ],
)
def test_a_disguised_network_answers_as_itself_and_is_corrected(work, make, change, tmp_path):
    plain = like(work, make())
    module = change(copy.deepcopy(plain)) if change else plain
    x, hazy = (torch.stack([each] * 3, 1) if make is Frames else each for each in (work.x, work.hazy))
    adapter = Adapter.wrap(module, source=(x, work.y), method="mixed")
    own = plain(x).float()
    assert adapter.predict(x).allclose(
        own if make is AveragesTwo else own.softmax(1), atol=0.03 if make is Autocasts else 1e-4
    )
    answers = torch.cat([adapter.step(batch) for batch in hazy.split(32)]).argmax(1)
    assert (plain(hazy).argmax(1) == work.truth).float().mean() < 0.55
    assert (answers == work.truth)[128:].float().mean() > 0.85
    adapter.save(tmp_path / "a.ouda")
    assert Adapter.load(tmp_path / "a.ouda", module=module).step(hazy[:1]).equal(adapter.step(hazy[:1]))
    adapter.reset()
    module.load_state_dict(adapter.export())


@pytest.mark.parametrize(("saved", "fresh"), [(1.7, 1.0), (1.0, 2.0), (1.7, 2.0)])
def test_the_temperature_is_the_files_and_not_that_of_the_module_given(work, saved, fresh, tmp_path):
    module = like(work, Tempered(saved))
    Adapter.wrap(module, shape=(3, 10, 10)).save(tmp_path / "a.ouda")
    loaded = Adapter.load(tmp_path / "a.ouda", module=Tempered(fresh))
    assert loaded.predict(work.x).allclose(module(work.x).exp(), atol=1e-5)


CALIBRATED = """
import torch
from torch import nn

class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(4, 3))
        self.heat = nn.Parameter(torch.ones(()))

    def forward(self, rows):
        return super().forward(rows) / self.heat
"""


def test_a_temperature_in_a_weight_file_counts(own_code):
    Path("mine.py").write_text(CALIBRATED)
    exec(CALIBRATED, code := {})
    module, rows = code["Net"](), torch.randn(9, 4)
    module.heat.data += 2
    torch.save(module.state_dict(), "w.pt")
    adapter = Adapter.fit({"backbone": {"name": "module", "factory": "mine:Net", "weights": "w.pt"}})
    adapter.save("a.ouda")
    for each in adapter, Adapter.load("a.ouda", allow_code=True):
        assert each.predict(rows).allclose(module(rows).softmax(1), atol=1e-6)


@pytest.mark.parametrize(
    ("end", "classes", "probabilities"),
    [
        (nn.Identity(), 3, lambda scores: scores.softmax(1)),
        (nn.Softmax(1), 3, lambda scores: scores),
        (nn.Sigmoid(), 1, lambda scores: torch.cat([1 - scores, scores], 1)),
        (nn.Identity(), 1, lambda scores: torch.cat([-scores, scores], 1).sigmoid()),
    ],
)
def test_a_network_without_a_linear_head_keeps_its_probabilities(end, classes, probabilities):
    module, signals = nn.Sequential(nn.Conv1d(2, classes, 9), end), torch.randn(7, 2, 9)
    adapter = Adapter.wrap(module, shape=(2, 9))
    assert "No linear layer" in adapter.notices[0]
    assert adapter.predict(signals).allclose(probabilities(module(signals)[..., 0]), atol=1e-5)


class Detours(Plain):
    """Calls a batch norm, but goes on with values that no hook has seen."""

    def features(self, pictures):
        values = self.maps[0](pictures)
        self.maps[1](values)
        return self.maps[1].forward(values).mean((2, 3))


class Clamps(nn.BatchNorm2d):
    def forward(self, values):
        return super().forward(values).relu()


@pytest.mark.parametrize("module", [Detours(), Plain(Clamps)])
def test_a_correction_that_would_be_lost_is_told(module):
    notices = Adapter.wrap(module.eval(), shape=(3, 10, 10)).notices
    assert any("no correction of" in each and "reaches the answers" in each for each in notices)


class Words(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.fc = nn.Embedding(20, 8), nn.Linear(8, 3)

    def forward(self, text):
        return self.fc(self.table(text).mean(1))


class Codes(nn.Module):
    def __init__(self):
        super().__init__()
        self.tables, self.fc = nn.ModuleList(nn.Embedding(20, 2) for _ in range(9)), nn.Linear(18, 3)

    def forward(self, rows):
        return self.fc(torch.cat([table(each) for table, each in zip(self.tables, rows.T, strict=True)], 1))


class Sound(nn.Sequential):
    def __init__(self):
        super().__init__(
            nn.Conv1d(1, 4, 4), nn.BatchNorm1d(4), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(4, 3)
        )

    def forward(self, waves):
        return super().forward(waves[:, None])


@pytest.mark.parametrize(("kind", "later"), [(Words, 14), (Codes, 9), (Sound, 40)])
def test_whole_numbers_and_waveforms_reach_the_module_as_they_are(kind, later, tmp_path):
    def draw(length):
        return torch.randn(30, length) if kind is Sound else torch.randint(20, (30, length))

    module, batch = kind().eval(), draw(later)
    Adapter.wrap(module, source=(draw(9), torch.arange(30) % 3)).save(tmp_path / "a.ouda")
    adapter = Adapter.load(tmp_path / "a.ouda", module=kind())
    assert adapter.predict(batch).allclose(module(batch).softmax(1), atol=1e-5)
    assert adapter.step(batch).shape == (30, 3)


def test_a_loader_of_dicts_feeds_a_module_that_takes_one_tensor(work):
    rows = [
        {"image": x, "index": 7, "file": "a.png", "label": y} for x, y in zip(work.x, work.y, strict=True)
    ]
    loader = torch.utils.data.DataLoader(rows, 64)
    answers = Adapter.wrap(work.module, source=loader).predict(next(iter(loader)))
    assert answers.allclose(work.module(work.x[:64]).softmax(1), atol=1e-5)


class Restless(nn.Sequential):
    def forward(self, rows):
        return super().forward(nn.functional.dropout(rows))


def configured(problem):
    module = nn.Sequential(nn.Linear(4, 3))
    module.config = SimpleNamespace(problem_type=problem)
    return module


@pytest.mark.parametrize(
    ("module", "labels", "message"),
    [
        (Restless(nn.Linear(4, 3)), None, "random"),
        (nn.Sequential(nn.Linear(4, 3), nn.Sigmoid()), None, "multi-label"),
        (configured("multi_label_classification"), None, "multi-label"),
        (configured("regression"), None, "regression"),
        (nn.Sequential(nn.Linear(4, 1)), torch.linspace(0, 1, 30), "regression"),
        (nn.Sequential(nn.Linear(4, 1)), torch.arange(30) * 1000, "regression"),
        (nn.Sequential(nn.Linear(4, 3), nn.Unflatten(1, (3, 1)), nn.Upsample(5)), None, r"gives \(3, 3, 5\)"),
    ],
)
def test_what_is_no_classifier_is_refused_by_name(module, labels, message):
    with pytest.raises(UserError, match=message):
        Adapter.wrap(module, source=None if labels is None else (torch.randn(30, 4), labels))
