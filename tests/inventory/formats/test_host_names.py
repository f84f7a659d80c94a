import pytest

from seatrial.inventory.formats.host_names import short_name


@pytest.mark.parametrize(
    ("name", "short"),
    [("GPU1.east.example", "gpu1"), ("4090-box.lan", "4090-box"), ("10.0.0.7", "10.0.0.7")],
)
def test_a_short_name_has_no_domain_and_an_address_stays_whole(name, short):
    assert short_name(name) == short
