"""`simulate --ignore`, which waives the findings about objects that a team has accepted."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from msgspec.structs import replace

from labctl.analysis.simulate.findings import Finding
from labctl.common.errors import InputError
from labctl.common.progress import Progress
from labctl.kube.objects.kinds import Ref


class IgnoreRule(NamedTuple):
    """One value of --ignore. The namespace and the name may contain `*`."""

    text: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def parse(cls, text: str) -> "IgnoreRule":
        parts = text.replace(" ", "/", 1).split("/")  # the reports print a space after the kind
        if len(parts) not in (2, 3) or not all(parts):
            raise InputError(f'--ignore takes KIND/NAME or KIND/NAMESPACE/NAME, such as Deployment/web, not "{text}".')
        return cls(text, parts[0].lower(), parts[1] if len(parts) == 3 else "*", parts[-1])

    def matches(self, finding: Finding) -> bool:
        return finding.subject == self.text or any(map(self._names, finding.objects))

    def _names(self, ref: Ref) -> bool:
        in_namespace = fnmatchcase(ref.namespace, self.namespace)
        return ref.kind.lower() == self.kind and in_namespace and fnmatchcase(ref.name, self.name)


def waived(findings: Sequence[Finding], rules: Sequence[IgnoreRule], progress: Progress) -> list[Finding]:
    """Return the findings, with those that a rule matches marked as ignored. Report each rule that matches none."""
    for rule in rules:
        if not any(map(rule.matches, findings)):
            progress.note(f"--ignore {rule.text} matches no problem.")
    return [replace(each, ignored=any(rule.matches(each) for rule in rules)) for each in findings]
