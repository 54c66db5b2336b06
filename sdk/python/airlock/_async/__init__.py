"""The SDK's classes, written for asyncio. `_sync` is generated from these files."""
