"""Mutations that keep JSON well formed and mostly well typed, so that they get past the decoder."""

import copy
import json

NUMBERS = [0, 1, -1, 2, 15, 16, 64, 65, 128, 1023, 29500, 65535, 65536, 2**31, 2**63, 10**400]
FRACTIONS = [0.0, -0.0, -1.5, 5e-324, 1e-9, 1e18, 1.7e308, -1.7e308]
WORDS = [
    *("", " ", "0", "-1", "9" * 30, "9" * 3999, "²", "x" * 256, "x" * 4000, "\0", "a\nb", "a,b"),
    *("::", "::1", "..", ":::", "0.0.0.0", "1.2.3", "999.1.1.1", "fe80::1", "::ffff:1.2.3.4"),
    *("127.0.0.1", "255.255.255.255", "^", "=", "{", "%s", "'", '"', "\\", "$(id)", "\x1b[2J"),
]


def mutate(data, random):
    try:
        document = [json.loads(data)]
    except (ValueError, RecursionError):
        return data
    for _ in range(random.choice([1, 1, 2, 4])):
        places = list(_places(document))
        owner, key = random.choice(places)
        relatives = [o[k] for o, k in places if k == key]
        words = [o[k] for o, k in places if isinstance(o[k], str)]
        owner[key] = copy.deepcopy(_instead_of(owner[key], relatives, words, random))
    return json.dumps(document[0], separators=(",", ":")).encode()


def _places(owner):
    for key, value in owner.items() if isinstance(owner, dict) else enumerate(owner):
        yield owner, key
        if isinstance(value, dict | list):
            yield from _places(value)


def _instead_of(value, relatives, words, random):
    if random.random() < 0.15:
        return random.choice([None, *relatives])
    match value:
        case bool():
            return not value
        case int():
            return random.choice([*NUMBERS, value + 1, value - 1])
        case float():
            return random.choice(FRACTIONS)
        case str():
            return random.choice(random.choice([WORDS, words]))
        case list():
            return random.choice([[], value[:1], value[1:], value[::-1], value + value[-1:] * 3])
        case dict() if value:
            dropped = random.choice(list(value))
            return {key: item for key, item in value.items() if key != dropped}
    return random.choice([*relatives, random.choice(NUMBERS), random.choice(WORDS)])
