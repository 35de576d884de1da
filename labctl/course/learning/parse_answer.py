"""Parses the answers that learners type. Each function returns the line's value, or None if it cannot be parsed."""

import re
from collections.abc import Callable, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache

_WORDS = (
    *("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
)
_TENS = ("thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_VALUES = {word: value for value, word in enumerate(_WORDS)} | {word: 30 + 10 * n for n, word in enumerate(_TENS)}
_BELOW_100 = rf"(?:(?:twenty|{'|'.join(_TENS)})(?:[ -](?:{'|'.join(_WORDS[1:10])}))?|{'|'.join(_WORDS)})\b"
_BELOW_1000 = rf"(?:(?:(?:a|{_BELOW_100}) )?hundred(?:(?: and)? {_BELOW_100})?|{_BELOW_100})"
_SPELLED = rf"(?:(?:(?:a|{_BELOW_1000}) )?thousand(?:(?: and)? {_BELOW_1000})?|{_BELOW_1000})\b"
_EVERYTHING = r"(all|both|each|every( ?one)?)( of them|( of)?( the)? (pod|node|replica)s?)?"
_NOTHING = r"none( of them)?|nobody|nothing|nowhere|no( one| (pod|node|replica|victim)s?)?|-"
_NUMBER = r"(?a)([+-]?(?:\d{1,3}(?:[, ]\d{3}){1,5}|\d{1,18})(?:\.\d{1,9})?|\.\d{1,9}) ?(.*)"
# What may follow a count: nouns, as in "2 pods" or "2 of 4 replicas", but nothing that hedges or scales it.
_NOUNS = r"((out )?of \d+ ?|/ ?\d+ ?)?(%|[a-z()]{3,}( [a-z()]{2,}){0,2})?"
_NOT_NOUNS = {"or", "to", "not", "more", "fewer", "less", "hundred", "thousand", "million", "dozen", *_WORDS}
_FILLERS = r"^(on |the )*((node|pod|plugin)[ /]|(default|sched-lab)/)?| (node|pod|plugin)$"

_CPU = dict.fromkeys(("m", "milli", "millicore", "millicpu", "mcpu", "m cpu", "m of cpu"), 1) | {
    "": 1000,
    "cpu": 1000,
    "vcpu": 1000,
    "core": 1000,
}
_MEMORY = {"": 2**20} | {
    prefix + ending: base**power
    for power, prefix in enumerate("kmgt", 1)
    for ending, base in (("i", 1024), ("ib", 1024), ("", 1000), ("b", 1000))
}
_SECONDS = dict.fromkeys(("", "s", "sec", "second"), 1000) | {"ms": 1} | dict.fromkeys(("m", "min", "minute"), 60_000)


def is_everything(line: str) -> bool:
    return bool(re.fullmatch(_EVERYTHING, _tidy(line)))


def in_digits(line: str) -> str:
    """Rewrite the number that a line begins with, so that `all one hundred and one nodes` becomes `101 nodes`."""
    text = _tidy(line).removeprefix("all ")
    if not text[:1].isalpha() or not (spelled := re.match(_SPELLED, text)):
        return text
    thousands = rest = 0
    for word in re.split("[ -]", spelled[0]):
        if word == "thousand":
            thousands, rest = rest or 1, 0
        elif word == "hundred":
            rest = (rest or 1) * 100
        else:
            rest += _VALUES.get(word, 0)
    return f"{thousands * 1000 + rest}{text[spelled.end() :]}"


def count(line: str) -> float | None:
    number, rest = _number(line)
    return None if number is None or not re.fullmatch(_NOUNS, rest) or _NOT_NOUNS & {*rest.split()} else float(number)


def cpu(line: str) -> float | None:
    """Parse an amount of CPU into millicores. A number with no unit is in cores, as in a manifest."""
    return _measure(line, _CPU, 1)


def memory(line: str) -> float | None:
    """Parse an amount of memory into MiB. A number with no unit is in MiB."""
    return _measure(line, _MEMORY, 2**20)


def seconds(line: str) -> float | None:
    return _measure(line, _SECONDS, 1000)


NUMBERS: dict[str, Callable[[str], float | None]] = {"count": count, "cpu": cpu, "memory": memory, "seconds": seconds}


def yes_or_no(line: str) -> bool | None:
    return {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}.get(_tidy(line))


def name(line: str, known: Sequence[str], *, only: bool) -> str | None:
    """Parse a name into a normal form, so that `node w1` equals w1 and `taint toleration` equals TaintToleration.

    With `only`, return None for a name that is not in `known`.
    """
    text = _tidy(line)
    whole, bare = _squashed(text), "none" if re.fullmatch(_NOTHING, text) else _squashed(re.sub(_FILLERS, "", text))
    names = {_squashed(_tidy(each)) for each in known}
    return whole if whole in names else bare if bare in names or (bare and not only) else None


def names(line: str, known: Sequence[str]) -> frozenset[str] | None:
    """Parse a set of names that are separated by commas, spaces or `and`."""
    text = _tidy(line)
    if re.fullmatch(_NOTHING, text):
        return frozenset()
    found: list[str | None] = []
    for part in filter(str.strip, re.split(r"[,;&+]| and ", text)):
        whole = name(part, known, only=True)
        words = [word for word in part.split() if word not in ("the", "pod", "pods", "node", "nodes")]
        found += [whole] if whole else [name(word, known, only=bool(known)) for word in words]
    return frozenset(filter(None, found)) if found and all(found) else None


def choice(line: str, lettered: Mapping[str, str]) -> str | None:
    """Return the choice that the line picks, by its letter, its words, or both."""
    text = _squashed(_tidy(line))
    by_words = {_squashed(_tidy(words)): words for words in lettered.values()}
    by_both = {letter + _squashed(_tidy(words)): words for letter, words in lettered.items()}
    return by_words.get(text) or lettered.get(text) or by_both.get(text)


@lru_cache(4096)  # Grading a class parses the same few answers many times.
def _tidy(line: str) -> str:
    return " ".join(line.casefold().split()).lstrip("\ufeff\"'`").rstrip("\"'`.! ")


@lru_cache(4096)
def _squashed(text: str) -> str:
    """Keep only letters and digits, and a dash between two numbers, so that web-1-1 differs from web-11."""
    return "-".join(re.sub(r"[\W_]", "", part) for part in re.split(r"(?<=\d)[\W_]+(?=\d)", text))


def _number(line: str) -> tuple[Decimal | None, str]:
    """Return the number that a line begins with, or None, and the rest of the line."""
    text = _tidy(line)
    first, _, rest = text.partition(" ")
    if re.fullmatch(_NOTHING, text):
        return Decimal(0), ""
    if first in _WORDS:
        return Decimal(_WORDS.index(first)), rest
    found = re.fullmatch(_NUMBER, text)
    return (Decimal(re.sub("[, ]", "", found[1])), found[2]) if found else (None, "")


def _measure(line: str, units: Mapping[str, int], per: int) -> float | None:
    number, unit = _number(line)
    size = units.get(unit) or (units.get(unit.removesuffix("s")) if len(unit) > 2 else None)
    return None if number is None or size is None else float(number * size / per)
