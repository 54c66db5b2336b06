"""Forks, and the family that they make."""

import json
import time

import pytest

from support import Mind, eventually


@pytest.mark.slow
def test_a_process_is_forked_ten_ways_and_then_twenty_generations_deep(airlock, create):
    parent = create()
    mind = Mind(parent)
    mind.tell(parent, "root")
    parent.sh("echo root | tee /dev/shm/log /root/log")
    children = parent.fork("-n", "10")

    def go_on(sandbox, word, past):
        """Each has the past of its own line alone, in the process, in other memory and on the disk."""
        before = time.time()
        answer = mind.tell(sandbox, word)
        assert answer["heard"] == [*past, word]
        assert before - 2 < answer["time"] < time.time() + 2
        seen = sandbox.sh(
            f"echo {word} | tee -a /dev/shm/log /root/log >/dev/null; hostname; cat /dev/shm/log /root/log"
        )
        assert seen.split() == [sandbox.id, *answer["heard"], *answer["heard"]]
        return answer

    answers = [go_on(sandbox, f"w{n}", ["root"]) for n, sandbox in enumerate([*children, parent])]
    assert len({answer["kernel"] for answer in answers}) == 11
    assert len({answer["own"] for answer in answers}) == 1, "the manual says that a program's own generator is shared"
    airlock("rm", parent.id, *(child.id for child in children[1:]))

    current, past = children[0], answers[0]["heard"]
    for generation in range(2, 21):
        (child,) = current.fork()
        stayed, went = mind.tell(current, "stayed"), go_on(child, f"g{generation}", past)
        assert (stayed["heard"], stayed["kernel"] != went["kernel"]) == ([*past, "stayed"], True)
        airlock("rm", current.id)
        current, past = child, went["heard"]
    assert len(past) == 21
    airlock("rm", current.id)


def test_children_inherit_or_get_their_own_and_each_has_a_result(airlock, create, token, world):
    parent = create("--secret", "TOKEN", "--name", "taken", "-l", "team=a", "-l", "try=0", "--ttl", "1h", "-e", "A=b")
    own = {"labels": {"try": "2"}, "lifetime": {"ttl_ms": 0}, "allow": ["neighbour.example.com"], "secrets": []}
    status, reply = airlock.request("POST", parent.path + "/fork", {"children": [{}, own, {"name": "taken"}]})
    same, different, failed = reply["items"]
    assert (status, failed["sandbox"], failed["error"]["code"]) == (207, None, "name_taken")
    same, different = same["sandbox"], different["sandbox"]
    assert (same["labels"], different["labels"]) == ({"team": "a", "try": "0"}, {"team": "a", "try": "2"})
    assert (same["name"], same["parent"], same["env"]) == (None, parent.id, {"A": "b"})
    assert same["lifetime"]["deadline"] > parent.inspect()["lifetime"]["deadline"]
    assert different["lifetime"]["deadline"] is None

    placeholder = parent.sh("echo $TOKEN").strip()
    urls = ["https://api.example.com/", "https://neighbour.example.com/"]
    call = ["curl", "-so/dev/null", "-o/dev/null", "-w%{http_code} ", f"-HX-Api-Key:{placeholder}", *urls]
    assert airlock("exec", same["id"], "--", *call) == "200 403 "
    assert airlock("exec", different["id"], "--", *call) == "403 200 "
    assert [request.headers["X-Api-Key"] for request in world.shared.requests] == [token, placeholder]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"count": 0}, "from 1 to 256"),
        ({"count": 2, "children": [{}]}, "not both"),
        ({"children": [{}, {"cpus": 2}]}, "unknown field 'children[1].cpus'"),
        ({"children": [{}, {"secrets": [{"name": "ABSENT"}]}]}, "no secret 'ABSENT'"),
    ],
)
def test_a_bad_fork_makes_no_child(airlock, box, body, cause):
    before = airlock("ls", "-q")
    assert cause in airlock.request("POST", box.path + "/fork", body)[1]["message"]
    assert airlock("ls", "-q") == before


@pytest.mark.parametrize("action", ["pause", "suspend"])
def test_a_sleeping_parent_is_forked_without_waking(airlock, create, action):
    parent = create()
    command = parent.detach("until [ -e /tmp/go ]; do sleep 0.1; done; echo went on")
    airlock(action, parent.id)
    state = parent.state
    (child,) = parent.fork("--name", "only")
    child.write("/tmp/go", "")
    assert (airlock("logs", "-f", "only", command), parent.state) == ("went on\n", state)
    assert parent.command(command)["state"] == "running"


def test_the_parents_client_stays_attached_and_holds_no_child_back(airlock, create):
    parent = create()
    script = "echo ready; until [ -e /tmp/go ]; do sleep 0.1; done; head -c 6000000 /dev/zero"
    with airlock.popen("exec", parent.id, "--", "sh", "-c", script) as attached:
        assert attached.stdout.readline() == b"ready\n"
        (child,) = parent.fork()
        child.write("/tmp/go", "")
        eventually(lambda: json.loads(airlock("ps", "--json", child.id))[0]["exit_code"] == 0)
        parent.write("/tmp/go", "")
        assert (len(attached.stdout.read()), attached.wait(60)) == (6000000, 0)


@pytest.mark.quick
def test_the_tree(airlock, create):
    root = create("-l", "tree")
    first, second = root.fork("-n", "2", "--name", "kid")
    (grandchild,) = first.fork()

    if airlock("ls", "-q", "-l", "tree").split()[1] != first.id:
        first, second = second, first
    drawn = airlock("ls", "--tree", "-l", "tree")
    depth = {
        sandbox: next(line.index(sandbox.id) for line in drawn.splitlines() if sandbox.id in line)
        for sandbox in (root, first, second, grandchild)
    }
    assert list(depth.values()) == [0, 3, 3, 6]
    assert ("├─ " + first.id in drawn, "└─ " + second.id in drawn, "kid-2" in drawn) == (True, True, True)
    airlock("rm", root.id)
    assert airlock("ls", "--tree", "-l", "tree").splitlines()[1].split() == [root.id, "(not", "listed)"]


@pytest.mark.parametrize(
    "edit",
    [
        "true",
        "seq 40 > /etc/hostname; seq -f '# %g' 1000 >> /etc/hosts",
        "ln /etc/hosts /root/kept; ln -sf /root/kept /etc/hostname",
    ],
    ids=["plain", "long", "linked"],
)
def test_a_child_finds_its_own_name_in_etc_whatever_was_there(create, edit):
    parent = create()
    parent.sh(f"echo '192.0.2.9 db' >> /etc/hosts; cp /etc/hosts /root/other; {edit}")
    (child,) = parent.fork()
    assert child.sh("cat /etc/hostname") == f"{child.id}\n"
    others = [line for line in parent.sh("cat /etc/hosts").splitlines() if parent.id not in line]
    assert child.sh("cat /etc/hosts").splitlines() == [*others, f"127.0.1.1\t{child.id}"]
    child.sh("test ! -e /root/kept || cmp /root/kept /root/other")
