"""Ways to learn from a set of labels, by name."""

from whenabouts.methods.base import Method
from whenabouts.methods.mixed import Mixed
from whenabouts.methods.pfu import PFU
from whenabouts.methods.s4tlg import S4TLG
from whenabouts.methods.supervised import Supervised
from whenabouts.methods.viga import Glance
from whenabouts.methods.window import Window

METHODS: dict[str, type[Method]] = {
    "mixed": Mixed,
    "pfu": PFU,
    "s4tlg": S4TLG,
    "supervised": Supervised,
    "window": Window,
    "viga": Glance,
}
DEFAULT_METHOD = "mixed"
