"""Shows Airlock's main job against the lab's own HTTPS origin, with a made-up token and a throwaway state folder."""

import secrets
import shlex
import sys
import tempfile
from pathlib import Path

from lab.airlock import ROOT, Airlock
from lab.network import Network
from lab.world import World


def show(airlock: Airlock, command: str, token: str | None = None) -> None:
    prefix = 'printf %s "$TOKEN" | ' if token else ""
    print(f"\n$ {prefix}airlock {command}", flush=True)
    airlock(*shlex.split(command), input=token or "", cwd=ROOT, capture_output=False)


def main() -> int:
    network = Network()
    token = "ghp_" + secrets.token_hex(18)
    with tempfile.TemporaryDirectory(dir=ROOT / "build", prefix="demo-") as folder:
        world = World(network, Path(folder))
        airlock = Airlock(Path(folder) / "home")
        print("Starting a private network with an HTTPS server, and a daemon inside it", flush=True)
        airlock.set_up()
        airlock.serve(*world.serve_flags())
        try:
            print(f"\n$ TOKEN={token}")
            show(airlock, "secret set GITHUB_TOKEN --for api.example.com", token)
            show(
                airlock,
                "run --secret GITHUB_TOKEN --copy ./examples/task:/task -- "
                "python3 /task/agent.py https://api.example.com/user https://evil.example.net/",
            )
        finally:
            airlock.close()

    received = [request.headers["Authorization"] for request in world.shared.requests]
    leaks = world.forbidden.connections + world.dns.queries.count("evil.example.net")
    print(f"\napi.example.com received:  Authorization: {', '.join(received)}")
    print(f"evil.example.net received: {leaks} connections or DNS queries")
    return 0 if received == [f"Bearer {token}"] and leaks == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
