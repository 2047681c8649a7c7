"""The units that a writer may convert between without saying so."""

from fractions import Fraction
from typing import NamedTuple


class Unit(NamedTuple):
    """A unit's size, in terms of the other units of its dimension."""

    dimension: str
    size: Fraction


_SIZES = {
    "time": {
        "second sec s": "1/60",
        "minute min": "1",
        "hour hr h": "60",
        "day": "1440",
        "week wk": "10080",
    },
    "calendar": {"month": "1", "year yr": "12", "decade": "120", "century centuries": "1200"},
    "length": {
        "millimeter millimetre mm": "0.001",
        "centimeter centimetre cm": "0.01",
        "meter metre m": "1",
        "kilometer kilometre km": "1000",
    },
    "imperial length": {"inch inches": "1", "foot feet ft": "12", "yard yd": "36", "mile mi": "63360"},
    "mass": {"milligram mg": "0.001", "gram g": "1", "kilogram kilo kg": "1000", "tonne": "1000000"},
    "imperial mass": {"ounce oz": "1", "pound lb": "16", "ton": "32000"},
    "volume": {"milliliter millilitre ml": "1", "liter litre l": "1000"},
    "imperial volume": {"cup": "1", "pint": "2", "quart qt": "4", "gallon gal": "16"},
    "money": {"cent penny pennies": "1", "nickel": "5", "dime": "10", "quarter": "25", "dollar euro": "100"},
    "count": {
        "pair": "2",
        "dozen": "12",
        "ten": "10",
        "hundred": "100",
        "thousand k": "1e3",
        "million": "1e6",
        "billion": "1e9",
        "trillion": "1e12",
    },
    "data": {"kb": "1", "mb": "1e3", "gb": "1e6", "tb": "1e9"},
}
UNITS = {
    spelling: Unit(dimension, Fraction(size))
    for dimension, sizes in _SIZES.items()
    for names, size in sizes.items()
    for name in names.split()
    for spelling in ((name, name + "s") if len(name) > 1 else (name,))
}
# Dimensions that measure the same thing, but with no factor that everyone agrees on.
_KIN = {"calendar": "time", "imperial length": "length", "imperial mass": "mass", "imperial volume": "volume"}


def measures(unit: Unit) -> str:
    """Name what the unit measures: both inches and metres measure length."""
    return _KIN.get(unit.dimension, unit.dimension)


def factors(unit: Unit) -> set[Fraction]:
    """Return the factors by which a bare number may have been converted into `unit`."""
    if unit.dimension == "count":
        return {1 / unit.size}
    if unit.dimension == "money":
        return {1 / unit.size, 100 / unit.size}
    sizes = {other.size for other in UNITS.values() if other.dimension == unit.dimension}
    return {size / unit.size for size in sizes}
