"""Layers and span decoders that several models share."""
