"""The kinds of model behind one interface. Nothing above this package asks which kind it has."""
