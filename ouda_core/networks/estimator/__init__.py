"""A classifier that only has `predict_proba`."""
