"""The whole test process moves into the lab, so that nothing it starts has a route out."""

import itertools
import json
import os
import secrets
import shutil
import signal
from pathlib import Path

import pytest

from lab import registries
from lab.airlock import DAEMON_WITH_FAKE_GUESTS, PROGRAM, Airlock, copy_state_folder
from lab.cluster import Cluster, Minio, Postgres, missing_program
from lab.image_registry import ImageRegistry
from lab.modern import WebServer
from lab.network import Network
from lab.services import Database, ObjectStore
from lab.tokens import HOSTS as TOKEN_HOSTS
from lab.tokens import TokenProvider
from lab.world import World
from support import SMALL_TRUST_STORE, Sandbox, e2b_variables, kill_all, sandbox_processes

NETWORK = Network()
# The markers of tests that run only on request, and the option that asks for each.
LANES = {
    "large_client": "--large-clients",
    "slow": "--slow",
    "cluster_lane": "--cluster",
    "kubernetes": "--kubernetes",
    "real_agents": "--agents",
    "real_sdks": "--sdks",
    "harness": "--harnesses",
}
# The host's own proxy cannot be reached from here.
for variable in [name for name in os.environ if name.upper() in ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")]:
    del os.environ[variable]
# A shell starts background jobs with SIGINT ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--crash-points", type=int, default=6, help="how many seeded kills test_crashes.py makes")
    parser.addoption("--race-rounds", type=int, default=5, help="how many seeded rounds test_races.py plays")
    parser.addoption(
        "--api-examples", type=int, default=4, help="how many requests Schemathesis makes up for each route"
    )
    parser.addoption("--soak-minutes", type=float, default=0.4, help="how long test_soak.py keeps up its load")
    parser.addoption("--soak-clients", type=int, default=4, help="how many clients make that load")
    parser.addoption("--large-clients", action="store_true", help="also run the tests marked large_client")
    parser.addoption("--agents", action="store_true", help="also run the tests marked real_agents")
    parser.addoption("--sdks", action="store_true", help="also run the tests marked real_sdks")
    parser.addoption("--harnesses", action="store_true", help="also run the tests marked harness")
    parser.addoption("--slow", action="store_true", help="also run the tests marked slow")
    parser.addoption("--cluster", action="store_true", help="also run the tests marked cluster_lane")
    parser.addoption("--kubernetes", action="store_true", help="also run the tests marked kubernetes")
    parser.addoption("--moves", type=int, default=30, help="how often a sandbox wakes on another host of three")
    parser.addoption(
        "--through-cluster", action="store_true", help="a module's daemon is a cluster's host that owns no sandbox"
    )
    parser.addoption("--sanitized", action="store_true", help="the programs are built under the sanitizers")
    parser.addoption("--last-release", type=Path, help="the folder that scripts/build-last-release has filled")
    parser.addoption("--share", type=Path, help="an empty folder through which several runs divide the modules")


def pytest_runtest_setup(item):
    for marker, option in LANES.items():
        if item.get_closest_marker(marker) and not item.config.getoption(option):
            pytest.skip(f"scripts/test {option} runs this")
    if (marker := item.get_closest_marker("single_host")) and item.config.getoption("--through-cluster"):
        pytest.skip(f"not through a cluster: {marker.args[0]}")
    if (marker := item.get_closest_marker("not_sanitized")) and item.config.getoption("--sanitized"):
        pytest.skip(f"not under the sanitizers: {marker.args[0]}")


def claimed(items, folder):
    modules = [(path, list(tests)) for path, tests in itertools.groupby(items, key=lambda item: item.path)]
    # The longest modules are at the two ends. A later run works backwards, so that none of them is left for last.
    if any(folder.iterdir()):
        modules.reverse()
    for path, tests in modules:
        try:
            (folder / path.name).mkdir()
        except FileExistsError:
            continue
        yield from tests


def pytest_runtestloop(session):
    """In place of pytest-xdist, whose workers have threads and so cannot make the lab's user namespace."""
    folder = session.config.getoption("--share")
    if folder is None or session.testsfailed:
        return None
    for item, following in itertools.pairwise(itertools.chain(claimed(session.items, folder), [None])):
        item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
    return True


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    return World(NETWORK, tmp_path_factory.mktemp("lab"))


@pytest.fixture
def world(lab):
    lab.reset()
    return lab


@pytest.fixture(scope="session")
def web_server(lab, tmp_path_factory):
    return WebServer(lab, tmp_path_factory.mktemp("sites"))


@pytest.fixture
def modern(web_server):
    web_server.requests.clear()
    return web_server


@pytest.fixture(scope="session")
def mirrors(web_server):
    """Fills the lab's package repositories, and returns the environment of a host that uses them."""
    return registries.publish(web_server.folder)


@pytest.fixture(scope="session")
def registry(lab, tmp_path_factory):
    with ImageRegistry(lab.network, lab.authority, tmp_path_factory.mktemp("registry")) as server:
        yield server


@pytest.fixture(scope="session")
def prepared_home(tmp_path_factory):
    """A state folder with a boot snapshot, and nothing else, for others to be copied from."""
    airlock = Airlock(tmp_path_factory.mktemp("prepared") / "home")
    airlock.set_up()
    yield airlock.home
    shutil.rmtree(airlock.home)


def copy_of(prepared_home, folder, node, *, fake_guests=False):
    copy_state_folder(prepared_home, folder / "home")
    is_fake = fake_guests or node.get_closest_marker("fake_guests")
    airlock = Airlock(folder / "home", DAEMON_WITH_FAKE_GUESTS if is_fake else PROGRAM)
    if node.get_closest_marker("small_trust_store"):
        airlock.create_options = SMALL_TRUST_STORE
    yield airlock
    airlock.close()
    shutil.rmtree(airlock.home)


@pytest.fixture
def fresh(prepared_home, tmp_path, request):
    """Airlock with a state folder for this test alone, and no daemon yet."""
    yield from copy_of(prepared_home, tmp_path, request.node)


@pytest.fixture
def pooled(tmp_path):
    """Airlock with a small storage pool, and a daemon."""
    if os.geteuid() != 0:
        pytest.skip("only root can mount a storage pool")
    airlock = Airlock(tmp_path / "home")
    airlock.set_up("--storage-pool", "2G")
    airlock.serve()
    yield airlock
    airlock.close()
    shutil.rmtree(airlock.home)


@pytest.fixture(scope="session")
def postgres():
    if missing := missing_program():
        pytest.skip(f"a cluster needs {missing}")
    server = Postgres()
    yield server
    server.close()


@pytest.fixture(scope="session")
def minio(postgres, tmp_path_factory):
    server = Minio(tmp_path_factory.mktemp("minio"))
    yield server
    server.close()


@pytest.fixture(scope="module")
def database(lab, tmp_path_factory):
    if missing := missing_program():
        pytest.skip(f"it needs {missing}")
    server = Database(lab, tmp_path_factory.mktemp("database"))
    yield server
    server.close()


@pytest.fixture(scope="module")
def object_store(lab, tmp_path_factory):
    if missing := missing_program():
        pytest.skip(f"it needs {missing}")
    server = ObjectStore(lab, tmp_path_factory.mktemp("objects"))
    yield server
    server.close()


@pytest.fixture
def provider(world, tmp_path, monkeypatch):
    """It issues tokens, and answers for api.example.com and api.github.com too."""
    site = TokenProvider(tmp_path)
    for host in (*TOKEN_HOSTS, "api.example.com", "api.github.com"):
        monkeypatch.setitem(world.shared.sites, host, site)
    return site


def cluster_maker(postgres, minio, tmp_path_factory):
    made = []

    def make(*flags, fake_guests=True):
        made.append(Cluster(postgres, minio, tmp_path_factory.mktemp("cluster"), *flags, fake_guests=fake_guests))
        return made[-1]

    yield make
    for cluster in made:
        cluster.close()
        kill_all(sandbox_processes(cluster.folder))
        for data in cluster.folder.glob("*/data"):
            shutil.rmtree(data)


# Each gives a function that makes a cluster with no hosts yet. It takes flags for all their daemons.
make_cluster = pytest.fixture(cluster_maker, name="make_cluster")
make_module_cluster = pytest.fixture(cluster_maker, name="make_module_cluster", scope="module")


def entry_of_cluster(request, flags, *, fake_guests):
    """A drained host, which passes on to one other host every call that needs a sandbox."""
    cluster = request.getfixturevalue("make_module_cluster")(*flags, fake_guests=fake_guests)
    entry = cluster.add("entry")
    entry.owner = cluster.add("owner", "--preview-url", entry.url.replace("127.0.0.1", "localhost"))
    entry("host", "drain")
    if request.node.get_closest_marker("small_trust_store"):
        entry.create_options = SMALL_TRUST_STORE
    return entry


@pytest.fixture(scope="module")
def airlock(prepared_home, lab, tmp_path_factory, request):
    """One daemon for all the tests of a module. The fixture's parameter, or else a marker, can give it fake guests."""
    is_fake = getattr(request, "param", None) == "fake"
    if request.config.getoption("--through-cluster"):
        entry = entry_of_cluster(
            request, lab.serve_flags(), fake_guests=bool(is_fake or request.node.get_closest_marker("fake_guests"))
        )
        yield entry
        assert not list((entry.data / "sandboxes").iterdir())
        return
    for airlock in copy_of(prepared_home, tmp_path_factory.mktemp("daemon"), request.node, fake_guests=is_fake):
        airlock.serve(*lab.serve_flags(), "--listen", "127.0.0.1:0")
        yield airlock


@pytest.fixture(scope="module")
def box(airlock):
    """One sandbox for all the tests of a module."""
    return Sandbox(airlock)


@pytest.fixture
def create(airlock):
    """Makes sandboxes that last for one test, as do their descendants."""
    made = []

    def make(*options):
        made.append(Sandbox(airlock, *options))
        return made[-1]

    yield make
    family = {sandbox.id for sandbox in made}
    for item in json.loads(airlock("ls", "--json")):
        if {item["id"], item["parent"]} & family:
            family.add(item["id"])
            airlock("rm", item["id"])


@pytest.fixture(scope="module")
def token(airlock):
    """The value of the secret TOKEN."""
    value = "ghp_" + secrets.token_hex(18)
    airlock("secret", "set", "TOKEN", "--for", "api.example.com", input=value)
    return value


@pytest.fixture(scope="module")
def e2b(airlock):
    """Points E2B's SDKs at this module's daemon, and returns its URL."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in e2b_variables(airlock).items():
            patch.setenv(name, value)
        yield os.environ["E2B_API_URL"]
