"""Estimates the time of a run on a CPU that is not at hand. docs/arm.md explains the method."""
