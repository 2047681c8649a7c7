"""An OpenAI-compatible chat server for a program."""

from metareason.server.app import create_app

__all__ = ["create_app"]
