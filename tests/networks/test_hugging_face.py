"""Classifiers of `transformers`: tiny random ones, and with `-m slow` three published ones."""

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from ouda_core import Adapter, UserError

transformers = pytest.importorskip("transformers")

LABELS = {"id2label": {0: "crane", 1: "cat", 2: "crane"}}
ENCODER = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 8}
TEXT = {"vocab_size": 30, "max_position_embeddings": 16, "initializer_range": 0.5, **LABELS}
CONFIGS = {
    "resnet": {"embedding_size": 8, "hidden_sizes": [8, 8], "depths": [1, 1], **LABELS},
    "vit": {"image_size": 16, "patch_size": 8, **ENCODER, **LABELS},
    "distilbert": {"dim": 8, "n_layers": 1, "n_heads": 2, "hidden_dim": 8, **TEXT},
    "bert": ENCODER | TEXT,
    "roberta": ENCODER | TEXT,
    "gpt2": {"n_embd": 8, "n_layer": 1, "n_head": 2, "pad_token_id": 0, **TEXT},
}


def tiny(kind):
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **CONFIGS[kind])
    task = "Sequence" if "vocab_size" in CONFIGS[kind] else "Image"
    return getattr(transformers, f"AutoModelFor{task}Classification").from_config(config).eval()


def texts(model, length):
    mask = torch.arange(length) < torch.tensor([length, 2, length - 1, 3])[:, None]
    batch = {"input_ids": torch.randint(3, 30, (4, length)).where(mask, model.config.pad_token_id)}
    if model.config.model_type == "bert":
        batch["token_type_ids"] = (torch.arange(length) > 1) * mask.long()
    return transformers.BatchEncoding(batch | {"attention_mask": mask.long()})


def own(model, batch):
    with torch.no_grad():
        return model(**batch).logits.softmax(1)


@pytest.mark.parametrize("method", ["auto", "mcc-sfd"])
@pytest.mark.parametrize("kind", ["distilbert", "bert", "roberta", "gpt2"])
def test_texts_come_in_padded_batches_of_changing_length(kind, method, tmp_path):
    model = tiny(kind)
    source = [{**texts(model, length), "labels": torch.tensor([0, 1, 2, 1])} for length in (5, 9)]
    adapter = Adapter.wrap(model, source=source, method={"name": method, "iterations": 1})
    assert adapter.classes == ("crane (0)", "cat", "crane (2)")
    for batch in (texts(model, length) for length in (4, 12)):
        assert torch.allclose(adapter.predict(batch, adapted=False), own(model, batch), atol=1e-5)
        adapter.step(batch)
    adapter.save(tmp_path / "a.ouda")
    loaded = Adapter.load(tmp_path / "a.ouda", module=tiny(kind), source=source)
    assert torch.equal(loaded.step(batch), adapter.step(batch))
    adapter.reset()
    model.load_state_dict(adapter.export())


def test_unpadded_texts_are_padded_and_bad_ones_refused(same):
    model = tiny("distilbert")
    batch = texts(model, 6)
    ids = [
        row[mask > 0].tolist() for row, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
    ]
    adapter = Adapter.wrap(model, source=[{"input_ids": each, "label": 1, "text": "…"} for each in ids])
    assert torch.allclose(adapter.predict({"input_ids": ids}), own(model, batch), atol=1e-5)
    assert adapter.step({"input_ids": []}).shape == (0, 3)
    before = adapter.state_dict()
    for wrong, message in [
        (["a good film"], "give what its tokenizer returns"),
        ({"pixel_values": torch.ones(1, 3)}, "no `input_ids`"),
        ({"input_ids": [[30]]}, "token 30, but the model knows 30"),
        ({"input_ids": [[0.5]]}, "whole numbers"),
        ({"input_ids": [4, 5]}, r"give \[text\]"),
        ({"input_ids": [[4, 5]], "attention_mask": [[1]]}, "one value for each"),
        ({"input_ids": [[4]], "inputs_embeds": torch.ones(1, 1, 8)}, "has `inputs_embeds`"),
        (texts(model, 17), "texts of 17 tokens.*truncate"),
    ]:
        with pytest.raises(UserError, match=message):
            adapter.step(wrong)
    assert same(adapter.state_dict(), before)


@pytest.mark.parametrize("kind", ["resnet", "vit"])
def test_pictures_come_as_their_processor_gives_them(kind, tmp_path):
    model, pixels = tiny(kind), torch.randn(6, 3, 16, 16)
    loader = DataLoader([{"pixel_values": each, "labels": row % 3} for row, each in enumerate(pixels)], 4)
    batch = transformers.BatchFeature({"pixel_values": pixels})
    for source in (None, loader, loader.dataset):
        adapter = Adapter.wrap(model, source=source)
        for form in (batch, pixels, {"pixel_values": list(pixels.numpy())}):
            assert torch.allclose(adapter.predict(form), own(model, batch), atol=1e-5)
    adapter.step(batch)
    adapter.save(tmp_path / "a.ouda")
    assert torch.equal(Adapter.load(tmp_path / "a.ouda", module=model).step(batch), adapter.step(batch))
    with pytest.raises(UserError, match="without `pixel_values`"):
        adapter.step({"image": pixels, "depth": pixels})


def test_a_size_that_a_transformer_cannot_take_is_the_users_error():
    with pytest.raises(UserError, match=r"takes inputs of shape \(3, 16, 16\)"):
        Adapter.wrap(tiny("vit")).step(torch.randn(2, 3, 24, 24))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["microsoft/resnet-50", "google/vit-base-patch16-224"])
def test_published_classifiers_of_images(name):
    from sklearn.datasets import load_sample_images

    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    photos = [np.array(each) for each in load_sample_images().images]
    adapter = Adapter.wrap(model, method="mixed")
    batch = processor(photos, return_tensors="pt")
    assert torch.allclose(adapter.predict(batch), own(model, batch), atol=1e-4)
    assert adapter.classes[134] == "crane (134)"
    foggy = processor([each // 4 + 150 for each in photos], return_tensors="pt")
    change = (adapter.step(foggy) - own(model, foggy)).abs().max()
    # Only the ResNet has batch norm to correct at.
    assert adapter.state_dict()["memories.0.gains"].count_nonzero() == (53 if "resnet" in name else 0)
    assert change > 0.05 or "vit" in name


@pytest.mark.slow
def test_a_published_classifier_of_text():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    tokenizer, adapter = transformers.AutoTokenizer.from_pretrained(name), Adapter.wrap(model)
    for reviews in (
        ["Wonderful.", "A dull waste of two hours."],
        ["I loved every minute of it, truly.", "Awful."],
    ):
        batch = tokenizer(reviews, padding=True, return_tensors="pt")
        assert torch.allclose(adapter.predict(batch, adapted=False), own(model, batch), atol=1e-5)
        assert [adapter.classes[each] for each in adapter.step(batch).argmax(1)] == ["POSITIVE", "NEGATIVE"]
