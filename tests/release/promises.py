"""What a later version has taken away, from an OpenAPI schema or from plain data."""

METHODS = ("get", "put", "post", "patch", "delete")
_LIMITS = {"maximum": 1, "maxLength": 1, "maxItems": 1, "minimum": -1, "minLength": -1}


def lost(old, new, place="it"):
    """Yields each value of `old` that `new` lacks. A mapping may have gained keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key, value in old.items():
            if key in new:
                yield from lost(value, new[key], f"{place}.{key}")
            else:
                yield f"{place}.{key} is gone"
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from lost(*pair, f"{place}[{index}]")
    elif old != new:
        yield f"{place} was {old!r:.80}, and is {new!r:.80}"


def broken(old, new):
    """Each way in which a client of the old OpenAPI schema would break on the new one."""
    return sorted(set(_Comparison(old, new).of_paths()))


class _Comparison:
    def __init__(self, old, new):
        self.old, self.new = old, new

    def of_paths(self):
        for path, item in self.old["paths"].items():
            for method in item.keys() & set(METHODS):
                place = f"{method.upper()} {path}"
                if now := self.new["paths"].get(path, {}).get(method):
                    yield from self._parameters(item[method], now, place)
                    yield from self._bodies(item[method], now, place)
                else:
                    yield f"{place} is gone"

    def _parameters(self, old, new, place):
        before, after = (
            {(each["in"], each["name"]): each for each in operation.get("parameters", [])}
            for operation in (old, new)
        )
        for key in before | after:
            here, was, now = f"{place}: the parameter {key[1]}", before.get(key), after.get(key)
            if now is None:
                yield f"{here} is gone"
            elif now.get("required") and not (was or {}).get("required"):
                yield f"{here} is newly required"
            elif was:
                yield from self._shape(was["schema"], now["schema"], here, sent=True)

    def _bodies(self, old, new, place):
        was, now = old.get("requestBody", {}), new.get("requestBody", {})
        if now.get("required") and not was.get("required"):
            yield f"{place}: the request is newly required"
        yield from self._content(was, now, f"{place}: the request", sent=True)
        for status, was in old.get("responses", {}).items():
            if (now := new.get("responses", {}).get(status)) is None:
                yield f"{place}: the response {status} is gone"
            else:
                yield from self._content(was, now, f"{place}: the response {status}", sent=False)

    def _content(self, old, new, place, *, sent):
        for kind, was in old.get("content", {}).items():
            if (now := new.get("content", {}).get(kind)) is None:
                yield f"{place} as {kind} is gone"
            else:
                yield from self._shape(was.get("schema", {}), now.get("schema", {}), place, sent)

    def _shape(self, old, new, place, sent, within=()):
        """`sent` is for what clients send, which may only widen. What they get may only narrow."""
        if id(old) in within:  # a shape that contains itself
            return
        within = (*within, id(old))
        old, new = _flat(self.old, old), _flat(self.new, new)
        narrow, wide = (old, new) if sent else (new, old)
        if wide["type"] and not (narrow["type"] and narrow["type"] <= wide["type"]):
            yield f"{place} was of type {sorted(old['type'])}, and is {sorted(new['type'])}"
        if new["enum"]:
            yield from (f"{place} = {value!r} is gone" for value in old["enum"] - new["enum"])
        if sent:
            yield from _stricter(old, new, place)
        else:
            optional = (old["required"] - new["required"]) & new["properties"].keys()
            yield from (f"{place}.{name} may now be left out" for name in optional)
        for name, was in old["properties"].items():
            if name in new["properties"]:
                yield from self._shape(
                    was, new["properties"][name], f"{place}.{name}", sent, within
                )
            else:
                yield f"{place}.{name} is gone"
        for key in ("items", "additionalProperties"):
            if isinstance(old.get(key), dict) and isinstance(new.get(key, {}), dict):
                yield from self._shape(old[key], new.get(key, {}), f"{place}[]", sent, within)


def _stricter(old, new, place):
    yield from (f"{place}.{name} is newly required" for name in new["required"] - old["required"])
    if new["enum"] and not old["enum"]:
        yield f"{place} is newly limited to a list of values"
    for key, sign in _LIMITS.items():
        if key in new and (key not in old or sign * new[key] < sign * old[key]):
            yield f"{place} has a stricter {key}"


def _flat(document, shape):
    """One shape, with its references followed and its alternatives taken together."""
    if reference := shape.get("$ref"):
        return _flat(document, document["components"]["schemas"][reference.rpartition("/")[2]])
    kinds = shape.get("type", [])
    flat = shape | {
        "type": {kinds} if isinstance(kinds, str) else set(kinds),
        "enum": set(shape.get("enum", [])),
        "required": set(shape.get("required", [])),
        "properties": shape.get("properties", {}),
    }
    for part in (each for key in ("allOf", "anyOf", "oneOf") for each in shape.get(key, [])):
        part = _flat(document, part)
        joined = {key: flat[key] | part[key] for key in ("type", "enum", "required", "properties")}
        flat = part | flat | joined
    return flat
