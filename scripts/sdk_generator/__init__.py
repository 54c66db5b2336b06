"""Generates the types, the errors and the routes of the SDKs."""
