import json

import pytest

from tfckpt.cli.main import main


@pytest.fixture
def cli(capfd):
    """Runs the command, checks its exit code, and returns what it printed."""

    def run(*arguments, code=0):
        capfd.readouterr()
        assert main([str(argument) for argument in arguments]) == code
        out, err = capfd.readouterr()
        assert err.count("\n") <= (code != 0)
        return json.loads(out, parse_constant=pytest.fail) if "--json" in arguments else out + err

    return run
