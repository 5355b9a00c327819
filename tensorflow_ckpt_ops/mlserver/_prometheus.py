"""`ckpt.stats` of the models that are served, for Prometheus."""

import weakref
from collections.abc import Iterator
from typing import Any

from prometheus_client import REGISTRY
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from tensorflow_ckpt_ops._versions.counters import ADDING
from tensorflow_ckpt_ops._versions.following import LiveModel
from tensorflow_ckpt_ops._versions.stats import stats

served: weakref.WeakValueDictionary[tuple[str, str], LiveModel] = weakref.WeakValueDictionary()
"""By MLServer's name and version of each model."""


class _Collector:
    def collect(self) -> Iterator[Any]:
        families: dict[str, Any] = {}
        for labels, live in list(served.items()):
            for key, value in stats(live).items():
                only_grows = key in (*ADDING, "failed_reloads")
                family = (CounterMetricFamily if only_grows else GaugeMetricFamily)(
                    f"ckpt_{key}", f"{key} of ckpt.stats", labels=["model_name", "model_version"]
                )
                families.setdefault(key, family).add_metric(labels, value)
        return iter(families.values())


REGISTRY.register(_Collector())
