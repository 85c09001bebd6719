def device_count() -> int:
    return 0
