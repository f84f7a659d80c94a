from datetime import datetime
from zoneinfo import ZoneInfo

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.core.validators import RegexValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.crypto import salted_hmac

from seatrial.core import time_zones


class User(AbstractUser):
    """A person. Rights come from grants alone; people are deactivated, never deleted."""

    session_generation = models.PositiveIntegerField(default=0)
    last_deactivated_at = models.DateTimeField(null=True, blank=True)
    time_zone = models.CharField(max_length=64, blank=True, help_text="Empty for the browser's.")
    browser_time_zone = models.CharField(
        max_length=64, blank=True, help_text="At the latest sign-in. Email has no browser to ask."
    )

    class Meta:
        ordering = ["username"]

    def get_session_auth_hash(self) -> str:
        """Sessions end when this changes: with the password, `end_sessions` or the TOTP policy."""
        terms = f"{self.password}/{self.session_generation}/{settings.REQUIRE_TOTP}"
        return salted_hmac("seatrial.session", terms, algorithm="sha256").hexdigest()

    def zone(self, in_browser: str = "") -> ZoneInfo:
        """The zone in which they read and type times."""
        return time_zones.first_known(self.time_zone, in_browser, self.browser_time_zone)

    @property
    def tokens_lapse_at(self) -> datetime | None:
        """None for an account that does not use single sign-on, such as a script's."""
        return self.identity.tokens_lapse_at if hasattr(self, "identity") else None

    @property
    def tokens_have_lapsed(self) -> bool:
        return self.tokens_lapse_at is not None and self.tokens_lapse_at <= timezone.now()


class RecoveryCode(models.Model):
    """Stands in once for an authenticator. Only its hash is kept, and only until it is used."""

    user = models.ForeignKey(User, models.CASCADE, related_name="recovery_codes")
    digest = models.CharField(max_length=150)

    def __str__(self) -> str:
        return f"a recovery code of {self.user}"


class Cluster(models.Model):
    name = models.SlugField(max_length=63, unique=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Team(models.Model):
    name = models.CharField(max_length=100, unique=True)
    description = models.TextField(blank=True)
    cuda = models.CharField(
        max_length=10,
        blank=True,
        validators=[RegexValidator(r"^\d+\.\d+$", "Write it like 12.8.")],
        help_text="The newest CUDA release that its work is built with.",
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Role(models.TextChoices):
    VIEWER = "viewer"
    OPERATOR = "operator"
    APPROVER = "approver"
    TEAM_OWNER = "team_owner", "Team owner"
    ADMIN = "admin", "Administrator"


class Grant(models.Model):
    """A role, for one cluster or (with none) for every cluster."""

    user = models.ForeignKey(User, models.CASCADE, related_name="grants")
    role = models.CharField(max_length=20, choices=Role)
    cluster = models.ForeignKey(Cluster, models.CASCADE, null=True, blank=True, related_name="+")
    team = models.ForeignKey(Team, models.CASCADE, null=True, blank=True, related_name="grants")
    from_sso = models.BooleanField(default=False, help_text="It comes and goes with a group.")

    class Meta:
        ordering = ["id"]
        constraints = [
            models.UniqueConstraint(
                "user", "role", Coalesce("cluster", 0), Coalesce("team", 0), name="grant_once"
            ),
            models.CheckConstraint(
                condition=Q(role=Role.TEAM_OWNER, team__isnull=False)
                | (~Q(role=Role.TEAM_OWNER) & Q(team__isnull=True)),
                name="only_owners_have_a_team",
            ),
        ]

    def __str__(self) -> str:
        role = f"Owner of {self.team}" if self.team else self.get_role_display()
        return f"{role} in {self.cluster}" if self.cluster else role


class Token(models.Model):
    """An API token. Only its hash is kept."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    issued_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    name = models.CharField(max_length=100)
    prefix = models.CharField(max_length=12, unique=True)
    digest = models.CharField(max_length=150)
    created_at = models.DateTimeField(default=timezone.now)
    expires_at = models.DateTimeField(null=True, blank=True)
    revoked_at = models.DateTimeField(null=True, blank=True)
    suspended_at = models.DateTimeField(null=True, blank=True, help_text="By a restore.")

    class Meta:
        ordering = ["-id"]

    def __str__(self) -> str:
        return f"{self.name} ({self.prefix}…)"

    @property
    def state(self) -> str:
        if self.revoked_at:
            return "revoked"
        if self.expires_at and self.expires_at <= timezone.now():
            return "expired"
        if self.suspended_at:
            return "suspended"
        return "lapsed" if self.user.tokens_have_lapsed else "active"

    @property
    def is_usable(self) -> bool:
        return self.state == "active"

    @property
    def has_ended(self) -> bool:
        """For good. A token that has lapsed works again after its owner's next sign-in."""
        return self.state in ("revoked", "expired")
