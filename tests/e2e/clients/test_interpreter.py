"""The code-interpreter template, through E2B's published SDKs and a framework that uses them."""

import asyncio
import base64

import httpx
import pytest
import smolagents
from e2b import TimeoutException
from e2b_code_interpreter import AsyncSandbox, Sandbox

from lab.airlock import ROOT
from support import run_example, run_javascript

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("template")]


@pytest.fixture(scope="module")
def template(airlock, e2b):
    """Its own Dockerfile, with packages that the host has installed."""
    packages = "/usr/local/lib/python3.13/dist-packages"
    airlock(
        "template",
        "build",
        "-t",
        "packages",
        "-f",
        "-",
        ROOT / "build/interpreter",
        input=f"FROM base\nCOPY . {packages}",
    )
    options = ["--build-arg", "PACKAGES=packages", "--ready-port", "49999"]
    airlock(
        "template", "build", "-t", "code-interpreter-v1", *options, ROOT / "templates/code-interpreter", timeout=900
    )


@pytest.fixture(scope="module")
def sandbox(template):
    return Sandbox.create(timeout=3600, envs={"SHARED": "it's\tü $x"})


def printed(sandbox, code, **options):
    execution = sandbox.run_code(code, **options)
    assert execution.error is None, execution.error
    return "".join(execution.logs.stdout)


def test_results_logs_and_errors(sandbox):
    first = sandbox.run_code("import sys; 'pandas' in sys.modules and 'matplotlib.pyplot' in sys.modules")
    assert (first.text, first.execution_count) == ("True", 1)
    execution = sandbox.run_code("x = 6; print('out'); print('err', file=sys.stderr); {'a': [x * 7]}")
    assert ["".join(execution.logs.stdout), "".join(execution.logs.stderr)] == ["out\n", "err\n"]
    assert execution.results[0].json == {"a": [42]}
    error = sandbox.run_code("x / 0").error
    assert (error.name, error.value, "x / 0" in error.traceback) == ("ZeroDivisionError", "division by zero", True)
    assert sandbox.run_code("str(x)").text == "6"


def test_tables_and_charts(sandbox):
    frame = "import pandas as pd; frame = pd.DataFrame({'k': ['a', 'b'], 'v': [1.5, None]}); frame"
    assert sandbox.run_code(frame).results[0].data == {"k": ["a", "b"], "v": [1.5, None]}
    (drawn,) = sandbox.run_code(
        "import matplotlib.pyplot as plt; plt.bar(['a', 'b'], [3, 5]); plt.title('T'); plt.show()"
    ).results
    assert base64.b64decode(drawn.png).startswith(b"\x89PNG")
    assert (drawn.chart.title, [bar.value for bar in drawn.chart.elements]) == ("T", [3, 5])


@pytest.mark.parametrize(
    ("language", "code"),
    [
        ("python", "import os; print(os.getenv('SHARED'), os.getenv('OWN', '-'))"),
        ("bash", 'echo "$(printenv SHARED) ${OWN--}"'),
    ],
)
def test_the_sandboxs_variables_last_and_a_calls_do_not(sandbox, language, code):
    assert printed(sandbox, code, language=language, envs={"SHARED": "a", "OWN": "b\n'c"}) == "a b\n'c\n"
    assert printed(sandbox, code, language=language) == "it's\tü $x -\n"


def test_bash_keeps_its_state(sandbox):
    printed(sandbox, "cd /tmp; word=kept", language="bash")
    assert printed(sandbox, 'echo "$word!in $PWD"', language="bash") == "kept!in /tmp\n"
    assert sandbox.run_code("(exit 3)", language="bash").error.value == "3"
    with pytest.raises(Exception, match="no kernel for 'java'"):
        sandbox.run_code("1", language="java")


def test_a_timeout_interrupts_and_keeps_the_variables(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.run_code("import time; begun = True; time.sleep(600)", timeout=3)
    assert sandbox.run_code("begun").text == "True"


def test_contexts_are_apart_and_a_dead_kernel_is_reported(sandbox):
    context = sandbox.create_code_context(cwd="/srv", request_timeout=300)
    assert sandbox.run_code("import os; apart = os.getcwd(); apart", context=context).text == "/srv"
    assert sandbox.run_code("apart").error.name == "NameError"
    assert sandbox.run_code("os._exit(1)", context=context).error.name == "KernelDied"
    sandbox.remove_code_context(context)
    assert [each.id for each in sandbox.list_code_contexts()] == ["python", "bash"]


def test_the_interpreter_needs_a_token(e2b, sandbox):
    reply = httpx.post(e2b + "/execute", headers={"Host": sandbox.get_host(49999)}, json={"code": "1"})
    assert reply.status_code == 403


def test_a_fork_keeps_the_variables_and_new_sandboxes_share_no_randomness(sandbox):
    draw = "import os, random, numpy; print(random.random(), numpy.random.rand())"

    async def use():
        async with await AsyncSandbox.create() as parent, await AsyncSandbox.create() as other:
            draws = [(await each.run_code(draw)).logs.stdout[0].split() for each in (parent, other)]
            assert not set(draws[0]) & set(draws[1])
            await parent.run_code("seen = ['parent']")
            (child,) = await parent.fork()
            in_child = await child.run_code("seen.append(os.environ['E2B_SANDBOX_ID']); seen")
            assert in_child.results[0].json == ["parent", child.sandbox_id]
            assert (await parent.run_code("seen")).text == "['parent']"
            await child.kill()

    asyncio.run(use())


def test_the_javascript_sdk(tmp_path):
    run_javascript("interpreter.test.js", tmp_path)


def test_smolagents_runs_a_scripted_models_code(airlock):
    class Scripted(smolagents.Model):
        def generate(self, messages, **_):
            code = "import socket; host = socket.gethostname(); print(6 * 7, 'seen')"
            if "42 seen" in str(messages):
                code = "final_answer(host)"
            return smolagents.ChatMessage("assistant", f"Thought: go on.\n<code>{code}</code>")

    # It tries to install itself there, and goes on without.
    options = {"envs": {"PIP_NO_INDEX": "1"}}
    with smolagents.CodeAgent(
        [], Scripted(), executor_type="e2b", executor_kwargs=options, max_steps=2, verbosity_level=0
    ) as agent:
        assert agent.run("Where do you run?") == agent.python_executor.sandbox.sandbox_id


def test_the_example_that_draws_a_chart(airlock, tmp_path):
    table = run_example(airlock, "chart/chart.py", ROOT / "examples/project/tests/expenses.csv", tmp_path / "chart.png")
    assert table.split()[-2:] == ["travel", "80.1"]
    assert (tmp_path / "chart.png").read_bytes().startswith(b"\x89PNG")
