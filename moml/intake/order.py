"""What tells apart the patients of a study who have the same covariates."""

import numpy as np

from ..data.folds import Keys
from .study import PER_PATIENT, Study


def keys(study: Study) -> Keys:
    """Everything else that the study holds on each patient, for `canonical_order`."""
    others = (getattr(study, name) for name in PER_PATIENT if name not in ("z", "arm", "cluster"))
    received = study.arm[:, None] == np.arange(study.k)
    values = np.column_stack([received, *(a for a in others if a is not None)]).astype(float)
    gaps = np.isnan(values)
    # A gap takes its column's mean, which follows any recoding, and is marked in a new column.
    mean = np.nansum(values, axis=0) / np.maximum((~gaps).sum(axis=0), 1)
    return Keys(np.c_[np.where(gaps, mean, values), gaps[:, gaps.any(axis=0)]], study.cluster)
