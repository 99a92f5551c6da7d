"""Ways to learn from a set of labels, by name."""

from whenabouts.methods.base import Method
from whenabouts.methods.pfu import PFU
from whenabouts.methods.supervised import Supervised
from whenabouts.methods.window import Window

METHODS: dict[str, type[Method]] = {"pfu": PFU, "supervised": Supervised, "window": Window}
DEFAULT_METHOD = "pfu"
