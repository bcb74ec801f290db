"""Random choices that are recorded as a tree, so that parts of them can be undone."""

import functools
from collections import Counter
from dataclasses import dataclass, field


@dataclass
class Tape:
    """The draws of one call to a `branch` function, and the tapes of the calls that it made."""

    draws: list = field(default_factory=list)
    branches: dict = field(default_factory=dict)


class Dice:
    """Plays `tape`, and extends it from `random`, or with zeros. Zero is the simplest choice."""

    def __init__(self, random=None, tape=None):
        self.random = random
        self.tape = tape or Tape()
        self.position = 0
        self.calls = Counter()

    def draw(self):
        if self.position == len(self.tape.draws):
            self.tape.draws.append(self.random.random() if self.random else 0)
        self.position += 1
        return self.tape.draws[self.position - 1]

    def chance(self, probability):
        return self.draw() >= 1 - probability

    def pick(self, choices):
        return choices[int(self.draw() * len(choices))]

    def maybe(self, probability, text):
        return text if self.chance(probability) else ""

    def weighted(self, weights):
        rest = self.draw() * sum(weights.values())
        for choice, weight in weights.items():
            rest -= weight
            if rest < 0:
                return choice
        raise ValueError("no choice has any weight")

    def some(self, choices, most):
        """One to `most` different choices."""
        left = list(choices)
        count = self.pick(range(1, min(most, len(left)) + 1))
        return [left.pop(self.pick(range(len(left)))) for _ in range(count)]


def branch(function):
    """Gives each call a tape of its own, so that simplifying it leaves other calls as they were."""

    @functools.wraps(function)
    def call(dice, *arguments, **options):
        key = function.__name__, dice.calls[function.__name__]
        dice.calls[function.__name__] += 1
        saved = dice.tape, dice.position, dice.calls
        dice.tape, dice.position = dice.tape.branches.setdefault(key, Tape()), 0
        dice.calls = Counter()
        result = function(dice, *arguments, **options)
        dice.tape, dice.position, dice.calls = saved
        return result

    return call
