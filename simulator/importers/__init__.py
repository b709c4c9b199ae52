"""Turns models into Graphs."""

from simulator.importers.built_in import BUILT_IN
from simulator.importers.loading import load_graph
from simulator.importers.nir.simulation import SpikingReference
from simulator.importers.reference import Reference, load_reference

__all__ = ["BUILT_IN", "Reference", "SpikingReference", "load_graph", "load_reference"]
