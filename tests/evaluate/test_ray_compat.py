"""The private names of Ray that keep a local instance to this machine."""

import inspect

import pytest

from metareason.evaluate.ray_compat import kept_to_this_machine

pytest.importorskip("ray")


def test_ray_still_uses_the_names_that_are_replaced():
    from ray._private import node, ray_constants, services

    original = node.Node.start_api_server
    with kept_to_this_machine():
        assert node.Node.start_api_server is not original and ray_constants.ENABLE_RAY_CLUSTER is False
    assert "self.start_api_server(" in inspect.getsource(node.Node.start_head_processes)
    assert "ray_constants.ENABLE_RAY_CLUSTER" in inspect.getsource(services)
