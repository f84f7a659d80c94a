from typing import Any

from django import forms
from django.conf import settings

from seatrial.core.forms.base import ClusterForm, moment_field, prose_field, zone_field
from seatrial.inventory.formats.file_reader import MAX_BYTES


class _FilesInput(forms.FileInput):
    allow_multiple_selected = True


class _FilesField(forms.FileField):
    def clean(self, data: Any, initial: Any = None) -> list[Any]:
        return [forms.FileField.clean(self, upload) for upload in data or [None]]


class ImportForm(ClusterForm):
    file = _FilesField(
        label="Files",
        widget=_FilesInput,
        allow_empty_file=True,
        help_text=f"Up to {settings.DATA_UPLOAD_MAX_NUMBER_FILES} at once, of up to "
        f"{MAX_BYTES // 2**20} MiB each. Output gathered with pdsh or clush is split by node.",
    )
    node = forms.CharField(
        required=False, help_text="For files that do not name theirs. It is created if it is new."
    )
    taken_at = moment_field(
        required=False, label="Saved at", help_text="By default the time in each file, or else now."
    )
    time_zone = zone_field(
        f"The node’s own, or else {settings.TIME_ZONE}", help_text="Of the times in the files."
    )
    name_by_file = forms.BooleanField(
        required=False, label="Files are named after their nodes, as in gpu001.xml"
    )


class WithdrawalForm(forms.Form):
    reason = prose_field(max_length=2000, help_text="Optional. It goes in the audit log.")
