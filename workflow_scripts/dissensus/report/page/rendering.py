"""The rendering of the sections through the template page.html."""

from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from dissensus import __version__
from dissensus.registries.modes import MODES
from dissensus.report.markup import render_csv
from dissensus.report.page.blocks import Section


def render_sections(title: str, sections: Sequence[Section], include_text: bool) -> str:
    """Return the HTML. `include_text` says whether `sections` hold corpus text."""
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    environment.filters |= {
        "type_name": lambda block: type(block).__name__,
        "base64_csv": lambda table: b64encode(render_csv(table).encode("utf-8-sig")).decode(),
    }
    return environment.get_template("page.html").render(
        title=title,
        sections=sections,
        include_text=include_text,
        modes=MODES.values(),
        version=__version__,
    )
