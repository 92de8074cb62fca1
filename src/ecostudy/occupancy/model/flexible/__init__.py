"""Occupancy models with nonlinear logits: penalised splines and boosted trees."""
