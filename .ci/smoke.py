"""Use an installed copy from start to end. Run it in an empty folder."""

from pathlib import Path

import moml

assert "site-packages" in Path(moml.__file__).parts, f"not an installed copy: {moml.__file__}"

trial = moml.datasets.simulate(1, n=600)
fit = moml.moml("y ~ x1 + x2 + x3 + x4", trial, treatment="arm", propensity="~ 1")
print(fit)
assert fit.glance().gain.item() > 0
assert "tabular" in fit.summary().as_latex()
fit.plot().figure.savefig("value.png")
fit.save("rule.moml")

new = moml.datasets.simulate(1, random_state=1)
recommended = moml.load("rule.moml").predict(new)
assert recommended.equals(fit.predict(new))
assert (recommended == new.best).mean() > 0.8
