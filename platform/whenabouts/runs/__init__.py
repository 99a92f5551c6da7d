"""A run from its settings to its result: the folder, the saved model and the predictor."""
