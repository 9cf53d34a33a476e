"""A bad argument, found by code that does not know the argument's name."""


class Refusal(Exception):
    def __init__(self, kind: type[Exception], predicate: str) -> None:
        """`predicate` completes a sentence about the argument, as in "is read-only"."""
        self.kind = kind
        self.predicate = f" {predicate}"

    def at(self, index: int) -> "Refusal":
        self.predicate = f"[{index}]{self.predicate}"
        return self

    def about(self, subject: str) -> Exception:
        return self.kind(f"{subject}{self.predicate}")


def wrong_type(value: object, expected: str) -> Refusal:
    found = "is None" if value is None else f"has type {type(value).__name__}"
    return Refusal(TypeError, f"{found}, but must be {expected}")
