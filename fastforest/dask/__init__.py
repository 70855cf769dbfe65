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

from fastforest._core.docstrings import documented
from fastforest._estimators.interface import AnyForest, fit_dataset, forest_recipe
from fastforest._streaming.fitting import fit_in_parts
from fastforest._streaming.summary import Batch
from fastforest.dask._cluster import Cluster
from fastforest.dask._collections import Partitions
from fastforest.dask._growing import ClusterExecutor
from fastforest.dask._predicting import predict, predict_proba

__all__ = ["fit", "predict", "predict_proba"]


@documented()
def fit(
    estimator: AnyForest,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    *,
    client: distributed.Client | None = None,
) -> AnyForest:
    """Fits a forest on a Dask cluster. The trees are those of a local fit.

    Parameters
    ----------
    estimator : forest
        It is fitted in place. If the fit raises, it is left as it was.
    X : Dask array or frame, or a table in memory
        The rows. A table in memory is sent once to each worker. A Dask collection stays in its
        partitions, and each tree draws `max_samples` rows from all of them; None then means a
        million at most. The other arguments may be partitioned in any way, or be in memory.
    client : distributed.Client or None
        The cluster's client. None takes the current one.

    Returns
    -------
    forest
        `estimator`, as an ordinary fitted model.
    """
    recipe = forest_recipe(estimator, "fastforest.dask.fit")
    recipe.require_like_trees("fastforest.dask.fit")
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
