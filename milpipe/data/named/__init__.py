"""The datasets that load by name: the registry, downloads and generators."""
