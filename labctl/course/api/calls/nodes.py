"""`Lab`'s methods that choose nodes, and that label, taint and cordon them."""

from collections.abc import Mapping, Sequence
from typing import Any

from labctl.course.api import manual_commands, nodes, user_pods
from labctl.course.api.calls.base import Calls
from labctl.course.api.nodes import Node
from labctl.kube.objects.kinds import Object

CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


class NodeCalls(Calls):
    def need_made_up_nodes(self) -> None:
        """Skip the exercise unless labctl may create fake nodes on the target, as on sim and local."""
        self.need(self._target.disposable, "fake nodes, which only sim and local can have")

    @property
    def evicts_for_taints(self) -> bool:
        """Whether the exercise may add a NoExecute taint, and a controller would then evict pods."""
        return self._target.disposable and (self._simulated or self.release.separate_taint_eviction)

    def nodes(self) -> list[Node]:
        return nodes.of(self._target.api, self.release)

    def pick(self, count: int, *, cpu: int = 0, memory: int = 0) -> list[Node]:
        """Return `count` usable nodes with this much free CPU and memory, or skip the exercise if there are too few.

        Workers come before control-plane nodes, and nodes with more free CPU come first.
        """
        found = [node for node in self.nodes() if node.usable and node.free_cpu >= cpu and node.free_memory >= memory]
        room = f" with {cpu}m of CPU and {memory} MiB free" if cpu or memory else ""
        self.need(len(found) >= count, f"{count} untainted nodes{room}, and there are {len(found)}")
        return sorted(found, key=lambda node: (node.control_plane, -node.free_cpu, node.name))[:count]

    def set_topology(self, name: str) -> None:
        """Replace all the nodes with the fake nodes of the named topology."""
        self.need_made_up_nodes()
        made = self._settings.nodes_of(name)
        self._narrator.step(
            f"Replace the nodes with the topology {name}",
            lambda: manual_commands.create(made[:1]) + f"\n# {len(made)} nodes in all, like this one",
        )
        self._target.set_nodes(made)

    def cordon(self, node: Node) -> None:
        # A controller would add the cordon's taint a moment later. Add it now, so that pods always see both.
        command = manual_commands.kubectl("cordon", node.name)
        self._change_node(node, f"Cordon {node.name}", command, [], unschedulable=True, add_taints=[CORDON])

    def taint(self, node: Node, key: str, value: str, effect: str = "NoSchedule") -> None:
        taint = f"{key}={value}:{effect}"
        command = manual_commands.kubectl("taint", "node", node.name, taint)
        added = [{"key": key, "value": value, "effect": effect}]
        self._change_node(node, f"Taint {node.name} with {taint}", command, [key], add_taints=added)

    def untaint(self, node: Node, key: str) -> None:
        command = manual_commands.kubectl("taint", "node", node.name, f"{key}-")
        self._change_node(node, f"Remove the taint {key} from {node.name}", command, [key], remove_taints=[key])

    def label(self, node: Node, labels: Mapping[str, str]) -> None:
        pairs = [f"{name}={value}" for name, value in labels.items()]
        command = manual_commands.kubectl("label", "--overwrite", "node", node.name, *pairs)
        self._change_node(
            node, f"Label {node.name} with {', '.join(pairs)}", command, list(labels), labels=dict(labels)
        )

    def _change_node(self, node: Node, text: str, command: str, keys: Sequence[str], **change: Any) -> None:
        def preview(changed: Object) -> None:
            user_pods.skip_if_node_change_affects_them(self._target, changed)
            if self._by_hand:
                self._tasks().change_node(text, command, changed, keys)
            else:
                self._narrator.step(text, lambda: command)

        self._session.change_node(node.name, preview=preview, **change)
