"""The config that a running scheduler works with. Values are shared and cached: do not modify them."""

from msgspec import Struct

from labctl.kube.objects.kinds import Object

Weighted = list[tuple[str, int]]


class ProfileConfig(Struct, frozen=True):
    scheduler_name: str
    percentage_of_nodes_to_score: int | None
    multi_point: Weighted  # as configured, where 0 is "no weight given"
    plugins: dict[str, Weighted]  # for every point, in running order; weights are final at "score" and 0 elsewhere
    args: dict[str, Object]  # of the plugins that have any, with their defaults


class Config(Struct, frozen=True):
    document: Object  # with every default, and without extenders' keys and passwords; `from_document` takes it back
    profiles: list[ProfileConfig]
    feature_gates: dict[str, bool]  # the release's moved_gates
    unknown_plugins: list[str]  # enabled, but neither in the release nor declared: a custom image's own
    warnings: list[str]  # with the assumptions
    assumptions: list[str] = []  # about what labctl does not know of a release that is not proved
    proved: bool = True  # otherwise the unknown plugins are assumed to have no say
    classes: dict[str, type] = {}  # of the user's own plugins, by name

    @property
    def percentage_of_nodes_to_score(self) -> int:
        return int(self.document["percentageOfNodesToScore"])

    @property
    def percentages(self) -> set[int]:
        """The values of percentageOfNodesToScore that its profiles run with."""
        field = "percentageOfNodesToScore"
        return {profile.get(field, self.percentage_of_nodes_to_score) for profile in self.document["profiles"]}

    @property
    def extenders(self) -> list[Object]:
        return list(self.document.get("extenders", ()))
