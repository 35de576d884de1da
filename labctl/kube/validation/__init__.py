"""The API server's validation of new and changed objects. `objects.py` has the entry points.

There are three levels of checks:

- `check_readable`: the fields that the simulator reads are well formed. This applies to every object, dumps included.
- `check_rules`: the API server's rules on those fields. This applies to objects that are created or applied.
- `check_details`: its rules on fields that cannot affect scheduling, such as names and probes. The `sim` target
  refuses an object that breaks one, while a user's file only gets a warning.

The fields that an update may not change are listed by kind and release in `immutable.py`, and `updates.py` and
`services.py` have the rules that depend on an object's state. Checks that depend on other objects,
such as a namespace's policies, are admission plugins and belong in `labctl.kube.admission`.
"""
