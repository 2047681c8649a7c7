"""Whatever a release offered stays. Lines are only ever added to the fixture."""

from support import ROOT
from support.surface import surface


def test_every_released_name_argument_flag_and_route_is_still_there():
    released = (ROOT / "tests/fixtures/public-surface.txt").read_text("utf-8").splitlines()
    assert len(released) > 500
    assert sorted(set(released) - set(surface())) == []
