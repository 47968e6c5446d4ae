"""Exports, and running them."""
