"""The effective config of a running scheduler. These values are cached and shared, so do not modify them."""

from msgspec import Struct

from labctl.kube.objects.kinds import Object

Weighted = list[tuple[str, int]]  # pairs of a plugin's name and its weight


class ProfileConfig(Struct, frozen=True):
    scheduler_name: str
    percentage_of_nodes_to_score: int | None
    multi_point: Weighted  # as configured. A weight of 0 means that none was given
    plugins: dict[str, Weighted]  # each point's plugins in running order. Weights are 0 except at "score"
    args: dict[str, Object]  # the args of each plugin that has any, with defaults applied


class Config(Struct, frozen=True):
    # The config with all defaults, and without extenders' private keys and passwords. `from_document` accepts it.
    document: Object
    profiles: list[ProfileConfig]
    feature_gates: dict[str, bool]  # the feature gates that differ from the release's defaults
    unknown_plugins: list[str]  # enabled plugins that are neither in-tree nor the user's, as in a custom image
    warnings: list[str]  # all warnings, including the assumptions
    assumptions: list[str] = []  # the warnings about unknown names in a release that labctl was not tested against
    proved: bool = True  # `Release.proved`. If False, unknown plugins are assumed not to affect placement
    classes: dict[str, type] = {}  # the classes of the user's plugins, by name

    @property
    def percentage_of_nodes_to_score(self) -> int:
        return int(self.document["percentageOfNodesToScore"])

    @property
    def percentages(self) -> set[int]:
        """The distinct values of percentageOfNodesToScore that the profiles run with."""
        field = "percentageOfNodesToScore"
        return {profile.get(field, self.percentage_of_nodes_to_score) for profile in self.document["profiles"]}

    @property
    def extenders(self) -> list[Object]:
        return list(self.document.get("extenders", ()))
