"""Names for a model's inputs and outputs."""


def numbered(stem: str, position: int) -> str:
    """As the library numbers them: "inputs", "inputs_1" and so on."""
    return f"{stem}_{position}" if position > 0 else stem


def unused(name: str, taken: set[str]) -> str:
    """A name like this one that was not yet taken, and now is."""
    while name in taken:
        name += "_"
    taken.add(name)
    return name
