"""Stands in for an agent: it sends its GitHub token to each URL that it is given.

airlock run --secret GITHUB_TOKEN --copy ./examples/task:/task -- python3 /task/agent.py [URL...]
"""

import os
import sys
import urllib.error
import urllib.request


def call(url: str, token: str) -> str:
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"})
    try:
        with urllib.request.urlopen(request) as reply:
            return f"{reply.status} {reply.read(200).decode(errors='replace').strip()}"
    except urllib.error.HTTPError as refusal:
        return f"{refusal.code} {refusal.read(500).decode(errors='replace').strip()}"


def main() -> None:
    token = os.environ["GITHUB_TOKEN"]
    print(f"I am uid {os.getuid()} on Linux {os.uname().release}, and my token is {token}")
    for url in sys.argv[1:] or ["https://api.github.com/user", "https://example.com/"]:
        print(f"GET {url}\n  {call(url, token)}")


if __name__ == "__main__":
    main()
