"""LangChain's own tests of a sandbox back end."""

import pytest
from langchain_tests.integration_tests import SandboxIntegrationTests

from airlock import Sandbox
from airlock.providers.deepagents import AirlockSandbox


class TestAirlockSandbox(SandboxIntegrationTests):
    @pytest.fixture(scope="class")
    @classmethod
    def sandbox(cls):
        with Sandbox.create() as box:
            yield AirlockSandbox(box)
