from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models

from seatrial.core.errors import Invalid, Problem

# What a page says beside the field. The API keeps Django's messages.
_WORDS = {
    "blank": "Fill this in.",
    "null": "Fill this in.",
    "max_value": "It can be at most {limit_value:,}.",
    "min_value": "It must be at least {limit_value:,}.",
    "max_length": "This has {show_value:,} characters, and may have {limit_value:,}.",
}


def save_checked(row: models.Model) -> None:
    """Save a row built from a person's input, refusing with the field's name if it is wrong."""
    try:
        row.full_clean()
    except ValidationError as error:
        raise Invalid(
            *(
                _problem(field, each)
                for field, errors in error.error_dict.items()
                for each in errors
            )
        ) from None
    row.save()


def _problem(field: str, error: ValidationError) -> str:
    [message] = error.messages
    if field == NON_FIELD_ERRORS:
        return message
    words = _WORDS.get(error.code or "", "").format_map(error.params or {})
    return Problem(Problem.keyed(field, message), field, words)
