"""Pretrained models that turn sentences and frames into vectors."""
