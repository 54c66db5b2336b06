"""Adds up a file of expenses. It is here as a project to copy into a sandbox and test."""
