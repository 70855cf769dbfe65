"""Fits and predicts on a dask.distributed cluster."""

from typing import Any

try:
    import distributed
    from dask import is_dask_collection
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f'fastforest.dask needs {error.name}: run `pip install ".[dask]"` in the clone.',
        name=error.name,
    ) from None

from fastforest._core.training.dataset import TrainingSpec
from fastforest._core.training.encoded import EncodedData
from fastforest._core.trees.tree import Tree
from fastforest._merging import AnyForest, check_forest
from fastforest._streaming.fitting import fit_source
from fastforest._streaming.summary import Batch
from fastforest.dask._cluster import Cluster
from fastforest.dask._collections import Partitions
from fastforest.dask._growing import SharedTable, grow_on_cluster
from fastforest.dask._predicting import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]


def fit(
    estimator: AnyForest,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    client: distributed.Client | None = None,
) -> AnyForest:
    """Fits `estimator` on the cluster of `client`, or of the current one, and returns it.

    An X in memory is sent once to each worker. A Dask array or frame stays in its partitions,
    and each tree draws `max_samples` rows from all of them; None means a million at most.
    Either way the trees are those of a local fit. If it raises, the estimator is left as it was.
    """
    check_forest(estimator, "fastforest.dask.fit")
    estimator._check_parameters()
    cluster = Cluster(client or distributed.get_client())
    if is_dask_collection(X):
        if not estimator.bootstrap:
            raise ValueError(
                "bootstrap=False gives every tree all rows, which no worker may hold. Set "
                "bootstrap=True and max_samples, or pass X in memory."
            )
        return fit_source(estimator, Partitions(cluster, Batch(X, y, sample_weight, groups)))

    def grow(encoded: EncodedData, *arguments: Any) -> list[Tree]:
        *parts, _n_threads, on_tree = arguments
        spec = TrainingSpec(*parts)
        plot = SharedTable(encoded, spec)
        return grow_on_cluster(cluster, plot, spec, [spec.seeds], lambda sent, _: [sent], on_tree)

    y, sample_weight, groups = (
        cluster.client.compute(each, sync=True) if is_dask_collection(each) else each
        for each in (y, sample_weight, groups)
    )
    like = estimator._schema if estimator._continues() else None
    dataset = estimator._read_examples(X, y, sample_weight, groups, like)
    return estimator._fit_examples(dataset, grow)
