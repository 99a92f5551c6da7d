"""Label rows, features, sentences, and the batches made of them."""
