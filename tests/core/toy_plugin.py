"""The source of a backend whose every price is a marker, to show which device ran."""

import textwrap

MARKER = 12.5

_SOURCE = """
import numpy as np
import equikern as ek
from equikern.plugin import *

EQUIKERN_API = 1
events = []

class Toy(Backend):
    name = "{name}"
    def devices(self):
        events.append("devices")
        return [Device("{name}:big", kind="gpu"), Device("{name}:small")]

class ToyPricer:
    def __init__(self, device):
        self.device = device
    def roll_back(self, lattices):
        events.append(self.device.name)
        return np.full(len(lattices.spread), 0.125)

@hookimpl
def equikern_backends():
    return [Toy()]

@hookimpl
def equikern_implementation(workload, device):
    return ToyPricer(device) if device.backend == "{name}" else None
"""


def toy(changes="", name="toy"):
    return _SOURCE.format(name=name) + textwrap.dedent(changes)
