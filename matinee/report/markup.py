"""HTML elements, whose text is always escaped."""

from xml.etree.ElementTree import Element


def tag(name: str, /, *content: Element | str, **attributes: str) -> Element:
    """Text goes before the child elements. `class_` is written `class`."""
    element = Element(name, {key.rstrip("_"): value for key, value in attributes.items()})
    element.text = "".join(part for part in content if isinstance(part, str))
    element.extend(part for part in content if not isinstance(part, str))
    return element
