"""MOML: the angle-based rule with a smooth loss, linear or with a Gaussian kernel."""

from . import tuning
from .basis import basis
from .explorer import Explorer
from .options import Gaussian, Options
from .task import Task, TunedRule, WithMargins


def learn(task: Task, options: Options) -> TunedRule:
    """Tune the loss and the penalty on the task's splits, then fit on all its final rows."""
    kernel, training = options.kernel, task.training()
    if (training == task.final).all():  # a validation frame: one map serves both fits
        training = training[-1:]
    name = "gaussian" if isinstance(kernel, Gaussian) else "linear"
    if name == "linear" or not task.x.shape[1]:
        maps = [basis(task, task.final, options)]
    elif isinstance(kernel, Gaussian) and kernel.weighted:
        explorer = Explorer(task)
        maps = [explorer.weighted_kernel(rows, kernel.anchors) for rows in training]
    else:
        maps = [basis(task, rows, options) for rows in training]
    if not task.splits:
        assert options.lams is not None
        loss, lam = options.losses[0], options.lams[0]
        rule, converged = tuning.fit(task, maps[-1], options.penalty, loss, lam)
        row = {"kernel": name, "loss": str(loss), "lam": lam, "score": float("nan"), "chosen": True}
        return TunedRule(rule, [row], converged)
    tuner = tuning.Tuner(task, maps[:-1] or maps, options)
    tuned = tuner.run()
    best, path = tuned.best, tuner.path(tuned)
    del tuner  # its copy of the features is as large as the data
    start = best.beta.mean(axis=0) if len(maps) == 1 else None
    rule, converged = tuning.fit(task, maps[-1], options.penalty, best.loss, best.lam, start)
    table = tuned.table(name, options.criterion)
    return WithMargins(rule, table, converged, tuned.at_edge, path, margins=tuned.margins)
