"""Every device here passes the quick profile: the oracles, the laws, and the other devices."""

from equikern.conformance import assert_conforms


def test_the_device_conforms(device):
    assert_conforms(device)
