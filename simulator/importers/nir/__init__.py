"""Imports spiking networks from files of the Neuromorphic Intermediate Representation."""
