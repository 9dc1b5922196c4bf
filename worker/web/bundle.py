"""Joins the page's JavaScript modules into one script, as a browser fetches only six files at a time.

It knows the forms of `import` and `export` that those modules use, and refuses any other.
"""

import posixpath
import re
from collections.abc import Mapping

_IMPORT = re.compile(r'^import (?:(?:(?P<default>\w+)|\{(?P<names>[\w\s,]+)\}) from )?"(?P<path>.+?)";', re.M)
_EXPORT = re.compile(r"^export (?=(?:const|class|function|async function) (\w+))", re.M)
_DEFAULT = re.compile(r"^export default ", re.M)
_LEFT_OVER = re.compile(r"^(?:import|export)\b.*", re.M)


def bundle(files: Mapping[str, str], entry: str) -> str:
    """Each module becomes a function that returns its exports. They run in the order that modules would."""
    done: dict[str, str] = {}
    exported: dict[str, list[str]] = {}

    def add(name: str, importers: tuple[str, ...]) -> None:
        if name in importers:
            raise ValueError(f"{name} imports itself, by way of {importers[-1]}")
        if name in done:
            return

        def imported(match: re.Match[str]) -> str:
            path = posixpath.normpath(posixpath.join(posixpath.dirname(name), match["path"]))
            add(path, (*importers, name))
            names = f"$default: {match['default']}" if match["default"] else match["names"] or ""
            names = re.sub(r"\s+as\s+", ": ", names)
            if missing := {each.partition(":")[0].strip() for each in names.split(",")} - {
                "",
                *exported[path],
            }:
                raise ValueError(f"{name} imports {min(missing)}, which {path} does not export")
            return f'const {{{names}}} = $modules["{path}"];'

        source = _IMPORT.sub(imported, files[name])
        source, defaults = _DEFAULT.subn("const $default = ", source)
        exported[name] = _EXPORT.findall(source) + ["$default"] * defaults
        exports = ", ".join(exported[name])
        if unknown := _LEFT_OVER.search(source := _EXPORT.sub("", source)):
            raise ValueError(f"{name} cannot be bundled: {unknown[0]}")
        done[name] = f'$modules["{name}"] = (() => {{\n{source}\nreturn {{ {exports} }};\n}})();\n'

    add(entry, ())
    return "".join(["const $modules = {};\n", *done.values()])
