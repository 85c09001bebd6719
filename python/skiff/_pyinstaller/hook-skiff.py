"""Bundles the back ends, which Skiff loads only when their device is asked for."""

from PyInstaller.utils.hooks import collect_dynamic_libs

binaries = collect_dynamic_libs("skiff", search_patterns=["libskiff*.so", "*.dll"])
