"""Elements, built so that text can only ever be text."""

from xml.etree.ElementTree import Element


def tag(name: str, /, *content: Element | str, **attributes: str | float) -> Element:
    """Text goes before the child elements. `text_anchor` is written `text-anchor`."""
    element = Element(name)
    for key, value in attributes.items():
        written = value if isinstance(value, str) else f"{value:.6g}"
        element.set(key.rstrip("_").replace("_", "-"), written)
    element.text = "".join(part for part in content if isinstance(part, str))
    element.extend(part for part in content if not isinstance(part, str))
    return element
