from dataclasses import dataclass


@dataclass(frozen=True)
class Result:
    """One measured figure against its target, which is a floor or a ceiling."""

    name: str  # its key in the last line
    ratio: float
    detail: str  # what the ratio was made of
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        """Written so that a figure which is not a number misses."""
        return not (
            (self.at_least is None or self.ratio >= self.at_least)
            and (self.at_most is None or self.ratio <= self.at_most)
        )

    def __str__(self) -> str:
        bounds = {"≥": self.at_least, "≤": self.at_most}
        target = " ".join(f"{sign} {each:.3g}" for sign, each in bounds.items() if each is not None)
        word = "MISSED" if self.missed else "met" if target else ""
        return f"{self.name:<28}{self.ratio:9.2f}  {target:<8} {word:<7}{self.detail}"
