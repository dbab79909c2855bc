"""Numbers and names as a reader sees them."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Decimal

from streamlab.harness.statistics import Estimate

TIMES = "×"
"""The unit of a ratio."""

_PREFIXES = {-9: "n", -6: "µ", -3: "m", 0: "", 3: "k", 6: "M", 9: "G", 12: "T"}


def is_shown_with_values(unit: str) -> bool:
    """Whether each number carries the unit (`4 MB`), or an axis's label does (`2 M`, in rows/s)."""
    return unit in ("B", "B/s", "s", "%", TIMES)


def quantity(value: float, unit: str = "", *, digits: int = 3, trim: bool = False, rounding: str | None = None) -> str:
    """A number to so many digits, with a prefix. `%` shows a share as a percentage.

    >>> quantity(2_200_000, "rows/s"), quantity(999_999, "B", trim=True), quantity(0.00125, "s"), quantity(7)
    ('2.20 M', '1 MB', '1.25 ms', '7')
    >>> quantity(1.0042, "×"), quantity(1234.5, "×"), quantity(0.001, "%", trim=True), quantity(0, "s")
    ('1.004×', '1,230×', '0.1%', '0 s')
    """
    suffix = unit if is_shown_with_values(unit) else ""
    if math.isinf(value):
        return "∞" if value > 0 else "−∞"
    number = Decimal(f"{value:.12g}") * (100 if unit == "%" else 1)
    if unit == TIMES and 1 <= number < Decimal("1.0995"):
        digits += 1  # gains of under 1% are some studies' whole subject
    for _ in range(2):  # rounding up to a power of ten adds a digit, which the second pass takes off
        number = number.quantize(Decimal(1).scaleb(number.adjusted() - digits + 1), rounding or ROUND_HALF_EVEN)
    power = 0
    if number and unit not in ("%", TIMES):
        least, most = (-9, 0) if unit == "s" else (0, 12)
        power = min(max(number.adjusted() // 3 * 3, least), most)
    number = number.scaleb(-power)
    whole = value == int(value) and not power and unit != TIMES
    text = f"{number.normalize() if trim or whole or not value else number:,f}".replace("-", "−")
    return text + suffix if unit in ("%", TIMES) else f"{text} {_PREFIXES[power]}{suffix}".strip()


def interval(estimate: Estimate, unit: str) -> str:
    """The interval, rounded outwards so that it never looks narrower than it is.

    >>> interval(Estimate(1.01, 0.99996, 1.0201, 6), "×"), interval(Estimate(2, None, None, 3), "")
    ('[0.999, 1.021]', '')
    """
    if estimate.low is None or estimate.high is None:
        return ""
    low, high = (
        quantity(estimate.low, unit, rounding=ROUND_FLOOR),
        quantity(estimate.high, unit, rounding=ROUND_CEILING),
    )
    return f"[{low}, {high}]".replace(TIMES, "")


def spread(estimate: Estimate, unit: str) -> str:
    """How far the interval's farther end is from the median.

    >>> spread(Estimate(100, 98, 104.2, 6), ""), spread(Estimate(5, 5, 5, 6), ""), spread(Estimate(0, 0, 2, 6), "")
    ('±5%', '±0', '[0, 2]')
    """
    if estimate.low is None or estimate.high is None:
        return ""
    if estimate.low == estimate.high:
        return "±0"
    reach = max(estimate.high - estimate.value, estimate.value - estimate.low)
    if not reach < abs(estimate.value):
        return interval(estimate, unit)
    return f"±{math.ceil(round(100 * reach / abs(estimate.value), 9))}%"


def duration(seconds: float) -> str:
    """
    >>> duration(7.4), duration(59.7), duration(3725)
    ('7 s', '1 min 0 s', '62 min 5 s')
    """
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes else f"{rest} s"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "!", "?")))


def listed(names: Sequence[str]) -> str:
    """
    >>> listed(["a"]), listed(["a", "b", "c"])
    ('a', 'a, b and c')
    """
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def slug(text: str) -> str:
    """Text that is safe in a file's name and in a LaTeX macro's key.

    >>> slug("../a b_$1.5%"), slug("<>")
    ('a-b_-1.5pct', 'x')
    """
    return re.sub(r"[^A-Za-z0-9_.]+", "-", text.replace("%", "pct"))[:60].strip("-.") or "x"


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after any that repeats an earlier one (in any case, as some file systems see it).

    >>> distinct(["a", "A", "a-2"])
    ['a', 'A-2', 'a-2-2']
    """
    taken: dict[str, str] = {}
    for name in names:
        candidate, count = name, 1
        while candidate.lower() in taken:
            count += 1
            candidate = f"{name}-{count}"
        taken[candidate.lower()] = candidate
    return list(taken.values())


def wrapped(text: str, width: float, measure: Callable[[str], float]) -> str:
    """Text broken between words into lines that are no wider than `width`, where that can be.

    >>> wrapped("one two three", 7, len).splitlines(), wrapped("one x = 2", 7, len).splitlines()
    (['one two', 'three'], ['one', 'x = 2'])
    """
    lines: list[str] = []
    used, gap = math.inf, measure("x x") - measure("xx")
    for word in re.findall(r"\S+(?: = \S+)?", text):
        length = measure(word)
        if (used := used + gap + length) <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
            used = length
    return "\n".join(lines)
