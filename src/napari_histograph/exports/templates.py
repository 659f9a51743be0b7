"""Fill in an HTML page of this package. Users' text is escaped."""

from jinja2 import Environment, PackageLoader

from napari_histograph.results.result import percent


def render(page: str, **values: object) -> str:
    templates = Environment(loader=PackageLoader(__package__ or "", "."), autoescape=True)
    templates.filters["percent"] = percent
    # A file's name need not be UTF-8.
    return templates.get_template(page).render(values).encode(errors="backslashreplace").decode()
