"""Builds the site: `sphinx-build -W docs build/site`, with the `docs` extra installed.

The pages are plain Markdown, so whatever only Sphinx understands is added here as they are read.
"""

import inspect
import re
import shutil
from dataclasses import is_dataclass
from importlib import import_module
from pathlib import Path

import fastforest

ROOT = Path(__file__).resolve().parent.parent
API_PAGES = ROOT / "docs" / "_api"
MODULES = ["fastforest", *(f"fastforest.{name}" for name in ("explain", "plot", "export", "dask"))]

project = "fastforest"
release = fastforest.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
default_role = "literal"
myst_heading_anchors = 3
smartquotes = False
autodoc_typehints = "none"
autosummary_generate = False
napoleon_custom_sections = [("Attributes", "params_style")]
strip_signature_backslash = True  # Without it, napoleon drops the underscore of `classes_`.
napoleon_use_rtype = False
html_theme = "furo"
html_title = f"fastforest {release}"
html_show_copyright = False


def from_root(name: str) -> str:
    """A page of the top folder, with its links as they are from this one."""
    page = (ROOT / name).read_text(encoding="utf-8")
    return page.replace("](docs/", "](").replace("](CHANGELOG.md", "](changelog.md")


def toctree(entries: list[str], *options: str) -> str:
    return "\n".join(["", "```{toctree}", ":hidden:", *options, "", *entries, "```", ""])


def navigation(readme: str) -> str:
    """A section for each of the README's tables of pages. A page that none lists is a warning."""
    tables = re.findall(r"^\| (.+?) \|.*\n\|-.*\n((?:\| \[.*\n)+)", readme, re.MULTILINE)
    sections = []
    for caption, rows in tables:
        links = re.findall(r"^\| \[(.+?)\]\((.+?)\.md\)", rows, re.MULTILINE)
        entries = [f"{title} <{page}>" for title, page in links]
        sections.append(toctree(entries, f":caption: {caption}"))
    return "".join(sections)


def complete_page(app, name: str, source: list[str]) -> None:
    if name == "index":
        app.env.note_dependency(ROOT / "README.md")
        readme = from_root("README.md")
        source[0] = readme + navigation(readme)
    elif name == "changelog":
        app.env.note_dependency(ROOT / "CHANGELOG.md")
        source[0] = from_root("CHANGELOG.md")
    elif name == "api":
        for module in MODULES:
            source[0] = source[0].replace(f"| `{module}` |", f"| {{doc}}`_api/{module}` |")
        source[0] += toctree([f"_api/{module}" for module in MODULES])


def constructor(kind: type) -> str:
    """Sphinx would show the signature of `__new__`. Users never build a result, which gets none."""
    parameters = [] if is_dataclass(kind) else inspect.signature(kind).parameters.values()
    return str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))


def write_api_pages(app) -> None:
    """A page for each module, and for each class and function in its `__all__`."""
    shutil.rmtree(API_PAGES, ignore_errors=True)
    API_PAGES.mkdir()

    def write(path: str, title: str, *lines: str) -> None:
        page = "\n".join([title, "=" * len(title), "", *lines, ""])
        (API_PAGES / f"{path}.rst").write_text(page, encoding="utf-8")

    for module in map(import_module, MODULES):
        names = []
        for name in module.__all__:
            path, member = f"{module.__name__}.{name}", getattr(module, name)
            if inspect.isclass(member):
                directive = f".. autoclass:: {path}{constructor(member)}"
                write(path, name, directive, "   :members:", "   :inherited-members:")
            elif inspect.isfunction(member):
                write(path, name, f".. autofunction:: {path}")
            else:
                continue
            names.append(f"   {name}")
        summary = [".. autosummary::", "   :toctree: .", "   :signatures: none", "", *names]
        write(module.__name__, module.__name__, f".. automodule:: {module.__name__}", "", *summary)


def skip_member(app, what, name: str, member, skip: bool, options) -> bool:
    """Leaves out scikit-learn's methods, and properties, which a class lists as attributes."""
    is_ours = (getattr(member, "__module__", None) or "").startswith("fastforest")
    return skip or not is_ours or (name.startswith("set_") and name.endswith("_request"))


def setup(app) -> None:
    app.connect("builder-inited", write_api_pages)
    app.connect("source-read", complete_page)
    app.connect("autodoc-skip-member", skip_member)
