"""A server for programs: as OpenAI-compatible models, and with their own inputs and outputs."""

from metareason.server.app import create_app

__all__ = ["create_app"]
