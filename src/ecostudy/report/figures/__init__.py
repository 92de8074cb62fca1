"""The shared figure style, and plots of performance measures."""
