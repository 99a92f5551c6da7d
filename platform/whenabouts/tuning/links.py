"""Starts the actors through which a campaign's trials reach its driver."""

from whenabouts.cluster.actors import EventQueue, driver_files, start_actor
from whenabouts.tuning.pending import PendingSeeds


class TrialLinks:
    """The trials' pending seeds, the driver's files, and the queue of events."""

    def __init__(self) -> None:
        self.pending, self.files, self.events = start_actor(PendingSeeds), driver_files(), EventQueue()
