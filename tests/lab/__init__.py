"""A small internet in network namespaces, with no route to the real one. It needs only the standard library."""
