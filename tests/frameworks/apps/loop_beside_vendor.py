"""A hand-written tool loop under a vendor's decorator, with that vendor's tracing of the OpenAI SDK.

Usage: loop_beside_vendor.py STEP... as for beside_vendor.py. Each vendor's step gives its decorator.
"""

import sys

import beside_vendor
import tool_loop
from beside_vendor import instrument  # noqa: F401


def langfuse():
    import langfuse.openai

    return langfuse.observe()


def langsmith():
    from langsmith import traceable, wrappers

    beside_vendor.langsmith()
    tool_loop.wrap_client = wrappers.wrap_openai
    return traceable


def logfire():
    import logfire

    logfire.configure()
    logfire.instrument_openai()
    return logfire.instrument()


def phoenix():
    return beside_vendor.phoenix().get_tracer("shop").chain


def traceloop():
    from traceloop.sdk.decorators import workflow

    beside_vendor.traceloop()
    return workflow()


def mlflow():
    import mlflow

    mlflow.openai.autolog()
    return mlflow.trace


(decorator,) = filter(None, [globals()[step]() for step in sys.argv[1:]])
tool_loop.serve(decorator(tool_loop.with_openai))
