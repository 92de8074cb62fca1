"""Batched maximisers of the penalised likelihood: BFGS and EM."""
