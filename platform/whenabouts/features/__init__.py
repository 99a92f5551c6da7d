"""Users' feature files and raw videos, and where in time each feature step lies."""
