"""The words that must stand beside a number."""

MEANINGS = {
    "source_only": "the model as it was trained, with no adaptation",
    "unseen": "each batch, just before the model adapted to it",
    "online": "each batch, just after the model adapted to it",
    "last": "the whole evaluation set, by the model as it ended",
    "mean": "the whole evaluation set, averaged over the steps on the way",
}
ON_THE_STREAM = ("unseen", "online")

ORDER = "The stream's order or class mix follows the labels."
GAIN_FROM_ORDER = (
    "A method that uses neighbouring samples or recent class shares can gain accuracy on the stream from "
    "the order itself, without a better model."
)
DIFFERENCES = {
    "gain": "The gain is over source-only, on the same samples.",
    "change": "The change is from the whole method, on the same samples.",
}
NO_PROOF = (
    "None of these proves a benefit: a model can grow confident and wrong, and it can leave the source "
    "model's answers for better or for worse. They show a collapse to few classes, or a sudden change. "
    "To know, label a sample and give it as `test`."
)
ESTIMATES = (
    "These are estimates from one batch and a small sample of the source. They are noisy, and add up to no "
    "guarantee: a bound also holds the error of the best joint model, which needs target labels."
)
DRIFTS = {
    "source": "the mean squared distance of source features from the source-only model's",
    "target": "the mean squared distance that target features moved in one step",
}
