"""Generates the C# wrapper from an export's header, so that their sizes and constants agree."""

import re
from importlib import resources
from string import Template

_UPDATE_DECLARATION = re.compile(
    r"^\w+_API int (\w+)_update\(void \*state, const (\w+) \*obs", re.M
)


def to_csharp(header: str) -> str:
    """Return the source of a C# class that calls the functions in `header`, from `to_c`."""
    declaration = _UPDATE_DECLARATION.search(header)
    if declaration is None:
        raise ValueError("header must be the text of a header that to_c returned.")
    name, real_type = declaration.groups()
    first_enum = header.partition("\nenum {\n")[2].partition("\n};")[0]
    members = re.findall(rf"^ +{name.upper()}_(\w+ = \d+),?(.*)", first_enum, re.M)
    constants = [f"    public const int {member};{comment}" for member, comment in members]
    template = resources.files(__package__) / "templates" / "agent.cs"
    return Template(template.read_text("utf-8")).substitute(
        name=name, class_name=get_class_name(name), real=real_type, constants="\n".join(constants)
    )


def get_class_name(name: str) -> str:
    """Return the wrapper's class name. The suffix keeps it from being a keyword or a .NET type."""
    return f"{name[:1].upper()}{name[1:]}Agent"
