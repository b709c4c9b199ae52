"""Imports spiking networks from files of the Neuromorphic Intermediate Representation."""

from simulator.importers.nir.loading import Rates, is_nir, load_network, load_spiking_reference
from simulator.importers.nir.simulation import SpikingReference

__all__ = ["Rates", "SpikingReference", "is_nir", "load_network", "load_spiking_reference"]
