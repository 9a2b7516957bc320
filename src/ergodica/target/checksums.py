"""A CRC-32 from those of its parts, so that it does not depend on who read which."""

_POLYNOMIAL = 0xEDB88320  # over GF(2), with the highest power in the lowest bit


def concatenated(first: int, second: int, second_bytes: int) -> int:
    """The first part's is multiplied by x for each bit that follows it."""
    power = 1 << 23  # x⁸
    while second_bytes:
        if second_bytes & 1:
            first = _product(first, power)
        power, second_bytes = _product(power, power), second_bytes >> 1
    return first ^ second


def _product(left: int, right: int) -> int:
    product = 0
    for bit in reversed(range(32)):
        product ^= right * (left >> bit & 1)
        right = right >> 1 ^ _POLYNOMIAL * (right & 1)
    return product
