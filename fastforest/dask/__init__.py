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

from fastforest._estimators.interface import AnyForest, fit_dataset, forest_recipe
from fastforest._streaming.fitting import fit_in_parts
from fastforest._streaming.summary import Batch
from fastforest.dask._cluster import Cluster
from fastforest.dask._collections import Partitions
from fastforest.dask._growing import ClusterExecutor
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
    recipe = forest_recipe(estimator, "fastforest.dask.fit")
    cluster = Cluster(client or distributed.get_client())
    if is_dask_collection(X):
        recipe.require_plain_trees("be fitted in parts")
        if not recipe.bootstrap:
            raise ValueError(
                "bootstrap=False gives every tree all rows, which no worker may hold. Set "
                "bootstrap=True and max_samples, or pass X in memory."
            )
        partitions = Partitions(cluster, Batch(X, y, sample_weight, groups))
        return fit_in_parts(estimator, recipe, partitions)
    y, sample_weight, groups = (
        cluster.client.compute(each, sync=True) if is_dask_collection(each) else each
        for each in (y, sample_weight, groups)
    )
    dataset = recipe.read(X, y, sample_weight, groups)
    return fit_dataset(estimator, dataset, recipe, ClusterExecutor(recipe.n_jobs, cluster))
