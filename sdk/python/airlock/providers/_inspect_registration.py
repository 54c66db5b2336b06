"""Inspect AI loads this module through an entry point, whenever both packages are installed."""

from inspect_ai.util import SandboxEnvironment, sandboxenv


@sandboxenv(name="airlock")
def airlock() -> type[SandboxEnvironment]:
    from .inspect import AirlockEnvironment

    return AirlockEnvironment
