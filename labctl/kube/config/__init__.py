"""KubeSchedulerConfiguration, as each release decodes, defaults, validates and expands it."""

from labctl.kube.config.configz import from_configz, to_configz
from labctl.kube.config.effective import Config, ProfileConfig
from labctl.kube.config.loader import default, from_document, parse
from labctl.kube.config.registry import POINTS

__all__ = ["POINTS", "Config", "ProfileConfig", "default", "from_configz", "from_document", "parse", "to_configz"]
