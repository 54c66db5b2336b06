"""Inspect AI's own checks of a sandbox provider, and a whole evaluation."""

import os

import pytest
from inspect_ai import Task, eval_async
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput
from inspect_ai.scorer import includes
from inspect_ai.solver import solver
from inspect_ai.util import SandboxEnvironmentSpec, sandbox
from inspect_ai.util._sandbox.self_check import *  # noqa: F403

from airlock.providers.inspect import AirlockConfig, AirlockEnvironment


@pytest.fixture
async def sandbox_env():
    # Root could read and write the files that some of the checks close to it.
    config = AirlockConfig(user="user")
    environments = await AirlockEnvironment.sample_init("checks", config, {})
    yield environments["default"]
    await AirlockEnvironment.sample_cleanup("checks", config, environments, interrupted=False)


async def outputs_of(use, spec, folder):
    @solver
    def scripted():
        async def solve(state, generate):
            state.output = ModelOutput.from_content("mockllm/model", await use())
            return state

        return solve

    samples = [Sample("", target="", files={"given": f"sample {number}"}) for number in range(2)]
    task = Task(samples, solver=scripted(), scorer=includes(), sandbox=spec)
    (log,) = await eval_async(task, model="mockllm/model", log_dir=str(folder / "logs"))
    assert log.status == "success", log.error.traceback
    return [sample.output.completion for sample in log.samples]


@pytest.mark.parametrize("allow", [(), ("example.com",)])
async def test_own_evaluation_with_a_dockerfile(tmp_path, allow):
    (tmp_path / "Dockerfile").write_text("FROM base\nWORKDIR /work\nRUN echo built > made\n")

    async def use():
        return (await sandbox().exec(["sh", "-c", "cat made given; curl -sf http://example.com/"])).stdout

    file = str(tmp_path / "Dockerfile")
    spec = SandboxEnvironmentSpec("airlock", AirlockConfig(file=file, allow=allow) if allow else file)
    reply = "hello from example.com\n" if allow else ""
    assert await outputs_of(use, spec, tmp_path) == [f"built\nsample {number}{reply}" for number in range(2)]


async def test_own_evaluation_with_compose(tmp_path):
    (tmp_path / "answers").write_text("private")
    (tmp_path / "site").mkdir()
    (tmp_path / "site/index.html").write_text("served ")
    (tmp_path / "compose.yaml").write_text(f"""
services:
  web: {{image: {os.environ["IMAGE"]}, command: httpd -f -h /site, volumes: ["./site:/site"]}}
  agent: {{image: {os.environ["IMAGE"]}, command: sleep 1000, working_dir: /tmp, x-default: true}}
""")

    async def use():
        with pytest.raises(TimeoutError):
            await sandbox().exec(["sleep", "999"], timeout=8)
        assert "sleep 999" not in (await sandbox().exec(["ps"])).stdout
        with pytest.raises(FileNotFoundError):
            await sandbox("web").read_file("/tmp/given")
        assert not await sandbox().as_type(AirlockEnvironment).machine.sandbox.path("/task/answers").exists()
        fetched = await sandbox().exec(["sh", "-c", "wget -qO- http://web/; wget -qO- http://example.com/"])
        return fetched.stdout + await sandbox().read_file("given")

    config = AirlockConfig(file=str(tmp_path / "compose.yaml"), build_allow=[os.environ["IMAGE"].partition("/")[0]])
    spec = SandboxEnvironmentSpec("airlock", config)
    assert await outputs_of(use, spec, tmp_path) == ["served sample 0", "served sample 1"]
