"""Bit patterns of float32 operands that reach the corners of the arithmetic."""

import numpy as np

SIGN = 1 << 31
MAGNITUDES = [
    *(0, 1, 0x007FFFFF, 0x00800000, 0x3F000000, 0x3F7FFFFF, 0x3F800000, 0x3FC00000),
    *(0x4EFFFFFF, 0x4F000000, 0x4F800000, 0x7F7FFFFF, 0x7F800000, 0x7F800001, 0x7FC00000),
]
CORNERS = [sign | magnitude for magnitude in MAGNITUDES for sign in (0, SIGN)]


def number(random, exponent=None):
    """Runs of ones and zeros in the fraction make ties and long carries likely."""
    if exponent is None:
        ranges = [(-3, 3), (0, 30), (100, 160), (100, 160), (250, 254), (0, 254)]
        exponent = random.randint(*random.choice(ranges))
    run = (1 << random.randint(0, 23)) - (1 << random.randint(0, 23))
    noise = random.getrandbits(23)
    fraction = random.choice([noise, noise, run, noise & run, noise >> random.randrange(23)])
    return random.choice([0, SIGN]) | min(max(exponent, 0), 254) << 23 | fraction & 0x7FFFFF


def triple(random):
    """a, b and c, often with a × b near a limit of the format, and c near a × b or a."""
    a = number(random)
    a_exponent = a >> 23 & 0xFF
    goal = random.choice([random.randint(-26, 2), random.randint(252, 256), random.randrange(254)])
    b_exponents = [None, goal + 127 - a_exponent, a_exponent + 127 - goal]
    b = number(random, random.choice([*b_exponents, a_exponent + random.randint(-26, 26)]))
    with np.errstate(all="ignore"):
        x, y = np.array([a, b], np.uint32).view(np.float32)
        if random.random() < 0.15:  # the product all but reaches the smallest or largest normal
            limit = np.float32(random.choice([2.0**-126, np.finfo(np.float32).max]))
            b = (int((limit / x).view(np.uint32)) + random.randint(-1, 1)) & 0xFFFFFFFF
            y = np.uint32(b).view(np.float32)
        product = int((x * y).view(np.uint32))
    cancelling = (product ^ random.choice([0, SIGN])) + random.randint(-2, 2) & 0xFFFFFFFF
    near = number(random, (product >> 23 & 0xFF) + random.randint(-55, 30))
    return a, b, random.choice([cancelling, near, near, number(random), random.choice(CORNERS)])
