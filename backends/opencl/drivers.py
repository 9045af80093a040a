"""Talks to the OpenCL drivers about what they have, here and in the probing process."""

import pyopencl as cl

from equikern.backends.opencl.pocl_wheel import name_the_cpu


def list_devices() -> dict[str, cl.Device]:
    """Every distinct device, under a key that names it, its driver and the driver's version."""
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # how the loader says that there is no driver
        return {}
    found: dict[str, cl.Device] = {}
    for platform in platforms:
        try:
            devices = platform.get_devices()
        except cl.Error:  # a driver with no hardware
            continue
        # A driver that is registered twice gives the same keys again; twin cards do not.
        for place, device in enumerate(devices):
            name_the_cpu(platform, device)
            facts = (platform.name, platform.version, device.name, device.driver_version, place)
            found.setdefault(" | ".join(map(str, facts)), device)
    return found
