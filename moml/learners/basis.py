"""The features of a linear or Gaussian rule, learned from training rows alone."""

from ..arrays import Array
from ..features.kernels import plain_kernel
from ..features.maps import FeatureMap, Standardised
from .explorer import Explorer
from .options import Gaussian, Options
from .task import Task


def basis(task: Task, rows: Array, options: Options) -> FeatureMap:
    """The feature map for `options.kernel`, learned on the given rows (a mask)."""
    kernel = options.kernel
    if not isinstance(kernel, Gaussian) or not task.x.shape[1]:
        return Standardised.learn(task.x if rows.all() else task.x[rows], options.standardize)
    if not kernel.weighted:
        return plain_kernel(task.x[rows], kernel.anchors, options.standardize, task.clusters(rows))
    return Explorer(task).weighted_kernel(rows, kernel.anchors)
