"""Stands in for `paddle.device.cuda`."""

from skiff import gpu_count

device_count = gpu_count
