"""Switching the package on and off."""

import atexit
import os
import sys
import threading

from opentelemetry import metrics, trace
from opentelemetry.sdk.trace import TracerProvider

from otel_handoff._config import ConfigSource, config_or_defaults
from otel_handoff._guard import ignoring
from otel_handoff._live import providers, scraping, sdk_patches
from otel_handoff._live.forks import at_fork
from otel_handoff._live.installation import EXIT_SECONDS, Installation, warn_if_sampled
from otel_handoff._live.losses import lose, reporting, warn_once
from otel_handoff._live.processor import all_processors, close_all_runs
from otel_handoff._live.waiting import flush_within

Directory = str | os.PathLike[str] | None

_lock = threading.RLock()
_installation: Installation | None = None
_watching = False


def installed() -> Installation | None:
    return _installation


def instrument(
    config: ConfigSource = None, directory: Directory = None, *, tracer_provider: trace.TracerProvider | None = None
) -> None:
    """Find where agent runs break, from now on. Calling it again is harmless, and it never raises.

    It joins the app's tracer provider, set before or after this call, and until there is one builds its own from the
    OTEL_* variables. It switches on the tracing of the agent frameworks that the app imports. Spans and counters
    leave the process only if those variables say so.

    Args:
        config: A config file's path, or a mapping with its keys. The default is `OTEL_HANDOFF_CONFIG`, else
            `otel-handoff.toml` in the working folder.
        directory: Also write spans to OTLP JSON Lines files there, for the command line to read.
        tracer_provider: Join this provider, in place of the global one.
    """
    with reporting("setting up"), _lock:
        installation = _install(config, directory)
        given = tracer_provider or trace.get_tracer_provider()
        provider = providers.sdk_provider(given)
        if provider is None and providers.is_unset(given):
            provider = installation.build_provider()
            installation.came_first = True
            installation.undo.callback(providers.set_provisionally(provider))
        if provider is None:
            warn_once(f"{type(given).__name__} is not the SDK's tracer provider, so no run can be seen.")
            return
        installation.join(provider)
        installation.export_from(provider)
        installation.export_counters(provider.resource)
        warn_if_sampled(provider)
        if providers.is_unset(trace.get_tracer_provider()) and provider not in providers.stand_ins:
            installation.undo.callback(providers.stand_in(provider))
        from otel_handoff._live.zero_code import framework_switch, vendors

        if tracer_provider is None:
            _watch_providers(installation)
            if (mlflows := vendors.mlflow_provider()) is not None:
                installation.join(mlflows)
        installation.undo.callback(framework_switch.switch_on())


def attach_everywhere(config: ConfigSource = None, directory: Directory = None, *, stand_in: bool = False) -> None:
    """Join the global provider, and every SDK provider made from now on. It sets no global provider, and never raises.

    With `stand_in`, a provider of the package's own records spans for as long as the app has set none.
    """
    with reporting("setting up"), _lock:
        installation = _install(config, directory)
        current = trace.get_tracer_provider()
        if (provider := providers.sdk_provider(current)) is not None:
            installation.join(provider)
        _watch_providers(installation)
        if stand_in and providers.is_unset(current) and not providers.stand_ins:
            provider = installation.build_provider()
            installation.export_from(provider)
            installation.undo.callback(providers.stand_in(provider))


def uninstrument() -> None:
    """Undo `instrument()`. Open runs are closed, and what is left is exported."""
    global _installation, _watching
    with reporting("shutting down"):
        with _lock:
            installation, _installation, _watching = _installation, None, False
        if installation is not None:
            installation.stop()


def flush(timeout: float = 10.0) -> bool:
    """Export spans and counters now, as a short-lived function must before it returns. It closes no open run.

    Returns False if something could not be delivered within `timeout` seconds.
    """
    with reporting("flushing"):
        targets: list[object] = [providers.sdk_provider(trace.get_tracer_provider()), metrics.get_meter_provider()]
        targets += [scraping.exposure(), *(each.meter_provider for each in all_processors())]
        if (installation := _installation) is not None:
            # The directories too, since a provider's flush may be stuck in one of the app's exporters.
            return flush_within(timeout, [*targets, *installation.joined, *installation.directories.values()])
        return flush_within(timeout, targets)
    return False


def _watch_providers(installation: Installation) -> None:
    """Join each provider that is made from now on."""
    global _watching

    def join(provider: TracerProvider) -> None:
        current = trace.get_tracer_provider()
        if providers.phones_home(provider) and isinstance(current, providers.Provisional):
            current.settle()  # Or it would become the global one, and get the app's spans.
        else:
            installation.join(provider)

    if not _watching:
        _watching = True
        installation.undo.callback(sdk_patches.on_new_provider(join))


def _install(config: ConfigSource, directory: Directory) -> Installation:
    global _installation
    if _installation is None:
        _installation = Installation(config)
        atexit.unregister(uninstrument)
        atexit.register(uninstrument)
    elif config is not None:
        settings, problem = config_or_defaults(config)
        if problem:
            lose("bad_config", problem)
        elif settings != _installation.config:
            _installation.reconfigure(settings)
    if directory is not None:
        _installation.write_to(directory)
    return _installation


class _Worker:
    exiting = False


def _at_worker_exit() -> None:
    if all_processors() and not _Worker.exiting:
        _Worker.exiting = True
        close_all_runs()
        flush(EXIT_SECONDS)


def _watch_worker_exit() -> None:
    """A multiprocessing worker leaves by os._exit, and runs its own finalizers in place of the exit hooks."""
    if (util := sys.modules.get("multiprocessing.util")) is None:
        return

    def finalize(_: object = None) -> None:
        util.Finalize(None, _at_worker_exit, exitpriority=0)

    util.register_after_fork(_Worker, finalize)  # A worker that has yet to begin will first clear its finalizers.
    if sys.modules["multiprocessing.process"].parent_process() is not None:
        finalize()


def _after_fork() -> None:
    global _lock
    _lock, _Worker.exiting = threading.RLock(), False
    _watch_worker_exit()


with ignoring():
    _watch_worker_exit()
at_fork(after_in_child=_after_fork)
