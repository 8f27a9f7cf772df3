"""The geometry of a line chart. The template draws it as SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil, floor, log10

LEFT, RIGHT, TOP, BOTTOM = 56, 620, 16, 196


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    step: float
    start: float
    end: float

    @classmethod
    def covering(cls, values: Sequence[float], start: float, end: float) -> "Axis":
        rough = max(max(values) - min(values), 0.004) / 4
        unit = 10.0 ** floor(log10(rough))
        step = next(each * unit for each in (1, 2, 5, 10) if each * unit >= rough)
        low = floor(min(values) / step) * step
        return cls(low, max(ceil(max(values) / step) * step, low + step), step, start, end)

    @property
    def ticks(self) -> list[float]:
        count = round((self.high - self.low) / self.step)
        return [round(self.low + place * self.step, 9) for place in range(count + 1)]

    def at(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)


def line_chart(across: Sequence[float], up: Sequence[float]) -> tuple[Axis, Axis]:
    return Axis.covering(across, LEFT, RIGHT), Axis.covering(up, BOTTOM, TOP)
