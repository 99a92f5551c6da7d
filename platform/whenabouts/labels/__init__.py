"""Users' label and prediction files, in and out."""
