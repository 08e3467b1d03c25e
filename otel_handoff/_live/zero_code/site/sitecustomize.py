"""`otel-handoff run` puts this folder on PYTHONPATH. Any Python may load it, so it assumes little."""

import os
import sys


def _run_the_hidden_one() -> None:
    """This file hides any other sitecustomize, which may set up the path or patch what the package imports."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, this)


def _start() -> None:
    try:
        from otel_handoff._live.zero_code.run_recorder import start
    except Exception as error:
        _say_why_not(error)
    else:
        start()


def _say_why_not(error: Exception) -> None:
    import json

    try:
        file = os.open(json.loads(os.environ["_OTEL_HANDOFF_RUN"])["notes"], os.O_WRONLY | os.O_APPEND)
        text = sys.executable + " cannot import otel_handoff (" + str(error) + ")"
        os.write(file, json.dumps(["no_package", text]).encode() + b"\n")
        os.close(file)
    except (OSError, KeyError, ValueError):
        return


try:
    _run_the_hidden_one()
finally:
    _start()
