"""The `gpujit` command."""
