"""Families of types whose values mix freely. Within one, equal values print alike.

So numerics have two decimals, floats add exactly and are never -0, and intervals have no days.
"""

from dataclasses import dataclass


@dataclass(frozen=True, eq=False)
class Kind:
    name: str
    type: str
    # Zero for a type that a parameter gets by a cast.
    oid: int
    values: tuple


def _kind(name, type, oid, values):
    return Kind(name, type, oid, tuple(values.split("|")))


_WORDS = "a|b|B|A|é|e|Z|ab|Émile|zoë||a b|ä|it's|10|9|ß|a\\\"{,}|NULL|日本"

INT = _kind("int", "int", 23, "1|2|3|0|4|5|6|7|8|-1|-3|12")
NUMERIC = _kind("numeric", "numeric", 1700, "1.00|0.00|2.50|-1.25|10.00|9.99|0.01|1234.56|3.00|NaN")
FLOAT = _kind("float", "float8", 701, "1|0|0.5|-2.25|3|10|9.75|1024|-1|2|NaN|Infinity|-Infinity")
TEXT = _kind("text", "text", 25, _WORDS)
TEXT_C = _kind("text_c", "text", 25, _WORDS)
TEXT_ICU = _kind("text_icu", "text", 25, _WORDS)
CHAR = _kind("char", "char(4)", 0, "a|a |ab|B|é||abcd| a")
BOOL = _kind("bool", "boolean", 16, "true|false")
DATE = _kind("date", "date", 1082, "2024-01-01|2024-02-29|1999-12-31|2024-03-31|0044-03-15 BC")
STAMP = _kind(
    "stamp",
    "timestamptz",
    1184,
    "2024-01-01 00:00+00|2023-12-31 23:30-02|2024-03-31 01:30+00|1999-12-31 23:59:59.999999+00"
    "|2024-01-01 12:00|1969-07-20 20:17+00|infinity|-infinity",
)
SPAN = _kind("span", "interval", 1186, "1:00|0:00|36:00|-2:30|0:00:00.5|24:00|100:00")
BYTES = _kind("bytes", "bytea", 17, r"\x01|\x|\x00|\xff|\x0001|\x80|\x5c27")
UUID = Kind("uuid", "uuid", 2950, tuple(f"{n * 0x1F3D5B79 % 2**32:08x}" * 4 for n in range(10)))
MOOD = _kind("mood", "mood", 0, "sad|ok|glad|ecstatic|Émue")
JSONB = _kind(
    "jsonb", "jsonb", 3802, '{"a": 1}|{"a": "é", "b": [1, 2]}|{}|[]|[1, null]|null|10|9|"a"|true'
)
INTS = _kind("ints", "int[]", 1007, "{1}|{}|{1,2}|{2,1}|{1,NULL}|{10}|{3,4,5}|{2,2}")
TEXTS = _kind("texts", "text[]", 1009, '{a}|{}|{é,B}|{NULL}|{"NULL"}|{"a b",""}|{b,a}')
MOODS = _kind("moods", "mood[]", 0, "{sad}|{}|{glad,ok}|{ok,NULL}|{ecstatic}")
# Anything else, such as an average or a record. It is only ever sent to the client.
LOOSE = Kind("loose", "", 0, ())

COLLATIONS = {TEXT: '"default"', TEXT_C: '"C"', TEXT_ICU: '"en-x-icu"'}
ALL = [INT, TEXT, NUMERIC, FLOAT, TEXT_C, TEXT_ICU, CHAR, BOOL, DATE, STAMP, SPAN, BYTES, UUID]
ALL += [MOOD, JSONB, INTS, TEXTS, MOODS]
BY_NAME = {kind.name: kind for kind in ALL}
COMMON = [INT] * 8 + [TEXT, NUMERIC, TEXT_ICU] * 2 + ALL
WITH_MAX = [kind for kind in ALL if kind not in (BOOL, BYTES, UUID, JSONB)]


def quote(value):
    return "NULL" if value is None else "'" + value.replace("'", "''") + "'"
