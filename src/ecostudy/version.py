"""The version of ecostudy."""

__version__ = "0.2.0"
