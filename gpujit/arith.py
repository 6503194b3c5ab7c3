"""Integer rounding."""


def div_up(value: int, divisor: int) -> int:
    return -(-value // divisor)


def round_up(value: int, multiple: int) -> int:
    return -(-value // multiple) * multiple


def round_down(value: int, multiple: int) -> int:
    return value // multiple * multiple


def round_up_pow2(value: int) -> int:
    return 1 << max(value - 1, 0).bit_length()


def round_down_pow2(value: int) -> int:
    return 1 << (value.bit_length() - 1) if value > 0 else 0


def is_pow2(value: int) -> bool:
    return value > 0 and value & (value - 1) == 0


def largest_divisor(value: int, at_most: int) -> int:
    return next((d for d in range(min(value, at_most), 1, -1) if value % d == 0), 1)


def divide_toward_zero(value: int, divisor: int) -> int:
    """C's `/`, which differs from `//` on negative values."""
    quotient = abs(value) // abs(divisor)
    return quotient if (value < 0) == (divisor < 0) else -quotient
