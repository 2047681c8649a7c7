"""Firefox, driven over its Marionette port. Playwright drives only a build of its own."""

import json
import socket
import subprocess
from contextlib import contextmanager

from support.serving import wait_until

_PREFERENCES = {
    "marionette.port": 0,
    # Left to itself, it would look for updates, lists and a captive portal.
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.trr.mode": 5,
}


class Firefox:
    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.send("NewSession")

    def send(self, command, **parameters):
        """The value of a WebDriver command."""
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        _, _, error, result = self._receive()
        assert not error, error
        return result.get("value") if result else None

    def evaluate(self, expression):
        return self.send("ExecuteScript", script=f"return {expression}", args=[])

    def click(self, selector):
        [element] = self.send("FindElement", using="css selector", value=selector).values()
        self.send("ElementClick", id=element)

    def press(self, key):
        strokes = [{"type": kind, "value": key} for kind in ("keyDown", "keyUp")]
        self.send("PerformActions", actions=[{"type": "key", "id": "keyboard", "actions": strokes}])

    def _receive(self):
        length = b""
        while (byte := self._stream.read(1)) not in (b":", b""):
            length += byte
        return json.loads(self._stream.read(int(length)))


@contextmanager
def firefox(executable, profile):
    """A headless Firefox with a new profile in that folder."""
    profile.mkdir()
    lines = [f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in _PREFERENCES.items()]
    (profile / "user.js").write_text("".join(lines))
    command, port = [executable, "--headless", "--marionette", "--profile", profile], profile / "MarionetteActivePort"
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: port.exists() and port.read_text(), seconds=90)
            with socket.create_connection(("127.0.0.1", int(port.read_text())), timeout=90) as connection:
                yield Firefox(connection.makefile("rwb"))
        finally:
            process.terminate()
