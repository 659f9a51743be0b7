"""Fill in an HTML page of this package. Users' text is escaped."""

from jinja2 import Environment, PackageLoader

from napari_histograph.result import percent


def render(page: str, **values: object) -> str:
    templates = Environment(loader=PackageLoader(__package__ or "", "."), autoescape=True)
    templates.filters["percent"] = percent
    return templates.get_template(page).render(values)
