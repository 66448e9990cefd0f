"""Says how large a photo's thumbnail is."""

LONGEST_SIDE = 200


def handle(event: dict[str, int], _context: object) -> dict[str, int]:
    longest = max(event["width"], event["height"])
    return {side: event[side] * LONGEST_SIDE // longest for side in ("width", "height")}
