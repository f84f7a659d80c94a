"""What becomes of a node's incidents when it is merged or deleted. The incidents stay."""

from seatrial.incidents.models import Incident
from seatrial.inventory.corrections.features import Feature, Rule


class Incidents(Feature):
    rules = {Incident.nodes.through: Rule("incident link", once_per=("incident",), prefer="pk")}
