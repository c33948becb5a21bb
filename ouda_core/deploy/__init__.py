"""`ouda adapt` and `ouda predict`: a saved model answers an input of any length."""
