from typing import Any

from django import forms


class OpenSelect(forms.Select):
    """A menu that also offers the value that it has, so that saving never drops one unnoticed.

    It suits a CharField, whose value a service then checks.
    """

    def __init__(self, *args: Any, unlisted: str = "{}", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.unlisted = unlisted

    def optgroups(self, name: str, value: list[str], attrs: Any = None) -> list[Any]:
        groups = super().optgroups(name, value, attrs)
        if any(value) and not any(each["selected"] for _, options, _ in groups for each in options):
            label, index = self.unlisted.format(value[0]), len(groups)
            groups.append((None, [self.create_option(name, value[0], label, True, index)], index))
        return groups
