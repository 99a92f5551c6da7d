"""The one training loop. It knows no method by name, and runs with or without Ray."""
