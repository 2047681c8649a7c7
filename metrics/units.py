"""The table of units, for grading answers and for checking steps."""

from fractions import Fraction
from typing import NamedTuple


class Unit(NamedTuple):
    """A unit's size, in terms of the other units of its dimension."""

    dimension: str
    size: Fraction


SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}
# For each dimension, its units' names and sizes. A final "s" is implied.
_SIZES: dict[str, dict[str, int | str]] = {
    "time": {"second sec s": 1, "minute min": 60, "hour hr h": 3600, "day": 86400, "week wk": 604800},
    "calendar": {"month": 1, "year yr": 12, "decade": 120, "century centuries": 1200},
    "length": {
        "millimeter millimetre mm": "0.001",
        "centimeter centimetre cm": "0.01",
        "meter metre m": 1,
        "kilometer kilometre km": 1000,
    },
    "imperial length": {"inch inches": "0.0254", "foot feet ft": "0.3048", "yard yd": "0.9144", "mile mi": "1609.344"},
    "mass": {"milligram mg": "0.001", "gram g": 1, "kilogram kilo kg": 1000, "tonne": 10**6},
    "imperial mass": {"ounce oz": "28.349523125", "pound lb": "453.59237", "ton": "907184.74"},
    "volume": {"milliliter millilitre ml": 1, "liter litre l": 1000},
    "imperial volume": {"cup": 1, "pint": 2, "quart qt": 4, "gallon gal": 16},
    "money": {"cent penny pennies": 1, "nickel": 5, "dime": 10, "quarter": 25, "dollar usd": 100},
    "euro": {"euro": 100},
    "sterling": {"gbp": 100},
    "yen": {"yen": 100},
    "rupee": {"rupee": 100},
    "count": {"pair": 2, "ten": 10, "k": 1000, **SCALES},
    "data": {"kb": 1, "mb": 10**3, "gb": 10**6, "tb": 10**9},
    "force": {"newton": 1, "kn": 1000},
    "energy": {"joule": 1, "kilojoule kj": 1000, "kwh": 3600000},
    "power": {"watt": 1, "kilowatt kw": 1000},
    "voltage": {"volt": 1, "kv": 1000},
    "current": {"ampere amp": 1},
    "pressure": {"pascal pa": 1, "kpa": 1000},
    "resistance": {"ohm": 1, "kilohm": 1000},
    "frequency": {"hertz hz": 1, "khz": 1000},
    "radian": {"radian rad": 1},
    "kelvin": {"kelvin": 1},
    "celsius": {"celsius": 1},
    "fahrenheit": {"fahrenheit": 1},
}
UNITS = {
    spelling: Unit(dimension, Fraction(size))
    for dimension, sizes in _SIZES.items()
    for names, size in sizes.items()
    for name in names.split()
    for spelling in ((name, name + "s") if len(name) > 1 else (name,))
}
# Dimensions that measure the same thing. Writers round the factor between them, if there is one.
_KIN = {
    "calendar": "time",
    "imperial length": "length",
    "imperial mass": "mass",
    "imperial volume": "volume",
    **dict.fromkeys(("euro", "sterling", "yen", "rupee"), "money"),
}


def measures(unit: Unit) -> str:
    """Name what the unit measures: both inches and metres measure length."""
    return _KIN.get(unit.dimension, unit.dimension)


def exact_dimension(unit: Unit) -> str:
    """Name the units to which this one converts exactly: inches do to metres, but months do not to days."""
    return measures(unit) if unit.dimension in ("imperial length", "imperial mass") else unit.dimension


def factors(unit: Unit) -> set[Fraction]:
    """Return the factors by which a bare number may have been converted into `unit`."""
    if unit.dimension == "count":
        return {1 / unit.size}
    if measures(unit) == "money":
        return {1 / unit.size, 100 / unit.size}
    sizes = {other.size for other in UNITS.values() if other.dimension == unit.dimension}
    return {size / unit.size for size in sizes}
