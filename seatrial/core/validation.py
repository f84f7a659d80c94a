from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.db import models

from seatrial.core.errors import Invalid, Problem


def save_checked(row: models.Model) -> None:
    """Save a row built from a person's input, refusing with the field's name if it is wrong."""
    try:
        row.full_clean()
    except ValidationError as error:
        raise Invalid(
            *(
                message if field == NON_FIELD_ERRORS else Problem.keyed(field, message)
                for field, messages in error.message_dict.items()
                for message in messages
            )
        ) from None
    row.save()
