"""What becomes of a node's jobs when it is merged or deleted. The jobs themselves stay."""

from seatrial.capacity.models import JobNode
from seatrial.inventory.corrections.features import Feature, Rule


class Capacity(Feature):
    rules = {JobNode: Rule("job placement", once_per=("job",), prefer="pk")}
