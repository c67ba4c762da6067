"""Showing why a model decided as it did. No method needs PyTorch."""

from lunglens.explain.methods import METHODS, Explanation, explain, methods_of

__all__ = ["METHODS", "Explanation", "explain", "methods_of"]
