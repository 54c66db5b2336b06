"""Airlock as the sandbox of other programs: Inspect AI, Harbor and LangChain's deepagents."""
