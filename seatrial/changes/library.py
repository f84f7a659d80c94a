"""Procedures, hooks and suites on disk. A site's own take precedence over those that ship."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Generic, TypeVar

from django.conf import settings

from seatrial.changes.formats.procedure import Hook, Procedure
from seatrial.changes.formats.reference_figures import References
from seatrial.changes.formats.stack import Part
from seatrial.changes.formats.suite import Suite, TeamChecks
from seatrial.core.errors import Invalid, Problem
from seatrial.core.text import decode_strictly, some

SHIPPED = Path(__file__).parent / "shipped"
# A file reaches a script as a variable, and Linux allows one 128 KiB.
MAX_FILE_BYTES = 64 * 1024

Item = TypeVar("Item", Procedure, Suite, Hook, TeamChecks)


@dataclass
class Catalog(Generic[Item]):
    noun: str
    items: dict[str, Item] = field(default_factory=dict)
    # Files that could not be read, by name, with the cause.
    broken: dict[str, str] = field(default_factory=dict)

    def get(self, name: str) -> Item:
        if name in self.broken:
            raise Invalid(f"The {self.noun} {name} cannot be read: {self.broken[name]}")
        if name not in self.items:
            raise Invalid(f"There is no {self.noun} “{name}”. Choose from {', '.join(self.items)}.")
        return self.items[name]


def procedures() -> Catalog[Procedure]:
    folders = [Path(settings.DATA_DIR) / "procedures"]
    return _read(Procedure, "procedure", lambda item: _with_choices(with_includes(item, folders)))


def hooks() -> Catalog[Hook]:
    return _read(Hook, "hook")


def with_includes(procedure: Procedure, folders: Sequence[Path]) -> Procedure:
    """Each is `lib/NAME.sh`, in the first folder that has it, or else among those that ship."""
    if procedure.included or procedure.files:
        raise Invalid("`included` and `files` are filled in by Seatrial: use `include`.")
    scripts = {name: included(name, folders) for name in procedure.include}
    return Procedure.from_data(procedure.model_dump(exclude_unset=True) | {"included": scripts})


def included(name: str, folders: Sequence[Path] | None = None) -> str:
    """By default, the site's own comes before the one that ships."""
    folders = [Path(settings.DATA_DIR) / "procedures"] if folders is None else folders
    paths = (folder / "lib" / f"{name}.sh" for folder in (*folders, SHIPPED / "procedures"))
    if (path := next((each for each in paths if each.exists()), None)) is None:
        raise Invalid(f"include: there is no procedures/lib/{name}.sh.")
    return _text(path)


def freeze(procedure: Procedure, given: Mapping[str, str], at: str = "parameters") -> Part:
    """Binds the parameters that are `at` that place in a plan, and adds the files they name."""
    parameters, files = procedure.bind(given, at), {}
    for name, parameter in procedure.parameters.items():
        if parameter.folder:
            if parameters[name] not in (kept := _files_in(parameter.folder)):
                words = (
                    f"there is no {parameters[name]} in {parameter.folder}/ in "
                    f"the data directory, which has {some(kept) if kept else 'nothing to choose'}."
                )
                raise Invalid(Problem.keyed(f"{at}.{name}", words))
            files[name] = _text(Path(settings.DATA_DIR) / parameter.folder / parameters[name])
    return Part(procedure=procedure.model_copy(update={"files": files}), parameters=parameters)


def hooks_for(cluster: str, *, simulated: bool) -> list[Hook]:
    catalog = hooks()
    # An unreadable hook blocks every change, since it may apply to this one.
    return [
        hook
        for hook in map(catalog.get, [*catalog.broken, *catalog.items])
        if hook.simulated == simulated and (hook.clusters is None or cluster in hook.clusters)
    ]


def suites() -> Catalog[Suite]:
    """The suites, with the teams' checks. A bad team file breaks each suite that takes them."""
    catalog, teams = _read(Suite, "suite"), _read(TeamChecks, "team-check")
    for name, suite in list(catalog.items.items()):
        try:
            for file, problem in teams.broken.items() if suite.team_checks else ():
                raise Invalid(f"team-checks/{file}: {problem}")
            if teams.items:
                catalog.items[name] = suite.with_checks_of(teams.items.values())
            _require_teams({check.team for check in catalog.items[name].checks if check.team})
        except Invalid as error:
            del catalog.items[name]
            catalog.broken[name] = str(error)
    return catalog


def _require_teams(names: set[str]) -> None:
    """Refuses unknown teams, since a misspelt team's checks would silently run nowhere."""
    if names:
        from seatrial.core.models import Team  # the rest of the library needs no database

        known = Team.objects.filter(name__in=names).values_list("name", flat=True)
        if unknown := sorted(names - set(known)):
            raise Invalid(f"it has checks for the team “{unknown[0]}”, and there is no such team.")


def references() -> References:
    figures = []
    for root in (SHIPPED, Path(settings.DATA_DIR)):
        if (path := root / "references.yaml").exists():
            try:
                figures += References.from_yaml(path.read_bytes()).figures
            except (Invalid, OSError) as error:
                raise Invalid(f"references.yaml cannot be read: {error}") from None
    return References(version=1, figures=figures)


def _with_choices(procedure: Procedure) -> Procedure:
    parameters = {
        name: each.model_copy(update={"choices": _files_in(each.folder)})
        if each.folder and not each.choices
        else each
        for name, each in procedure.parameters.items()
    }
    return procedure.model_copy(update={"parameters": parameters})


def _files_in(folder: str) -> list[str]:
    """The files that a parameter may name. The size limit leaves out firmware images."""
    paths = sorted((Path(settings.DATA_DIR) / folder).glob("[!.]*"))
    return [path.name for path in paths if path.is_file() and path.stat().st_size <= MAX_FILE_BYTES]


def _text(path: Path) -> str:
    try:
        return decode_strictly(path.read_bytes(), max_bytes=MAX_FILE_BYTES)
    except (Invalid, OSError) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) else error
        raise Invalid(f"{path.name} cannot be read: {cause}") from None


def _read(
    kind: type[Item], noun: str, complete: Callable[[Item], Item] = lambda item: item
) -> Catalog[Item]:
    paths = {
        path.stem: path
        for root in (SHIPPED, Path(settings.DATA_DIR))
        for path in sorted((root / f"{noun}s").glob("[!.]*.y*ml"))
    }
    catalog: Catalog[Item] = Catalog(noun)
    for name, path in sorted(paths.items()):
        try:
            item = kind.from_yaml(path.read_bytes())
            if item.name != name:
                raise Invalid(f"its name is {item.name}, so its file must be {item.name}.yaml.")
            catalog.items[name] = complete(item)
        except (Invalid, OSError) as error:
            catalog.broken[name] = str(error)
    return catalog
