"""Local (nearest-neighbour) growth models."""
