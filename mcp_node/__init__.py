"""The agents of one device: what they can do, and the doors they come in by."""

__version__ = "0.1.0"
