"""The forms on a page, read as a browser would send them."""

from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import urlsplit

from django.urls import resolve


@dataclass
class Form:
    action: str
    fields: dict = field(default_factory=dict)
    filled_in: set = field(default_factory=set)  # the visible fields that come with a value
    boxes: dict = field(default_factory=dict)  # the type of each field that is typed into
    textareas: list = field(default_factory=list)  # the attributes of each

    @property
    def route(self):
        return resolve(urlsplit(self.action).path).url_name

    def send(self, client, **typed):
        fields = {name: value for name, value in (self.fields | typed).items() if value is not None}
        return client.post(self.action, fields)


class _Reader(HTMLParser):
    def __init__(self, address):
        super().__init__()
        self.address, self.forms, self.form, self.open = address, [], None, None

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        if tag == "form" and given.get("method") == "post":
            self.form = Form(given.get("action") or self.address)
            self.forms.append(self.form)
        elif self.form is None:
            return
        elif tag == "input" and given.get("type") == "checkbox":
            self._set(given["name"], "on" if "checked" in given else None)
        elif tag == "input" and given.get("type") == "hidden":
            self.form.fields[given["name"]] = given.get("value") or ""
        elif tag == "input" and given.get("type") != "file":
            self._set(given["name"], given.get("value") or "")
            self.form.boxes[given["name"]] = given.get("type", "text")
        elif tag in ("select", "textarea"):
            self.form.boxes |= {given["name"]: "text"} if tag == "textarea" else {}
            self.open = tag, given
            self.form.textareas += [given] if tag == "textarea" else []
        elif tag == "option" and "selected" in given:
            self._set(self.open[1]["name"], given["value"])
        elif tag == "option" and "multiple" not in self.open[1]:
            self.form.fields.setdefault(self.open[1]["name"], given["value"])

    def handle_data(self, data):
        if self.open and self.open[0] == "textarea":
            self._set(self.open[1]["name"], data.removeprefix("\n").replace("\n", "\r\n"))

    def handle_endtag(self, tag):
        self.open = None if tag in ("select", "textarea") else self.open
        self.form = None if tag == "form" else self.form

    def _set(self, name, value):
        self.form.fields[name] = value
        self.form.filled_in |= {name} if value else set()


def forms_on(answer):
    reader = _Reader(answer.wsgi_request.get_full_path())
    reader.feed(answer.text)
    return reader.forms


def form_on(answer, route, having=None):
    found = (each for each in forms_on(answer) if each.route == route)
    return next(each for each in found if having is None or having in each.fields)
