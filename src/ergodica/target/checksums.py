"""Combining CRC-32s, so that a column's checksum does not depend on how processes shared it."""

_POLYNOMIAL = 0xEDB88320  # over GF(2), with the highest power in the lowest bit


def concatenated(first: int, second: int, second_bytes: int) -> int:
    """The CRC-32 of two parts joined, from that of each and the length of the second."""
    power = 1 << 23  # x⁸
    while second_bytes:
        if second_bytes & 1:
            first = _product(first, power)
        power, second_bytes = _product(power, power), second_bytes >> 1
    return first ^ second


def _product(left: int, right: int) -> int:
    """The product of two polynomials over GF(2), modulo CRC-32's."""
    product = 0
    for bit in reversed(range(32)):
        product ^= right * (left >> bit & 1)
        right = right >> 1 ^ _POLYNOMIAL * (right & 1)
    return product
