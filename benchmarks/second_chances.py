"""How often an owner who confirms subset after subset of useless keeps gets a yes, and what the raised bar costs."""

import random
from statistics import fmean

from simulation import table

from keepgain.engine.family import under_raised_bar
from keepgain.referee.calibration import calibrate
from keepgain.referee.confirm import confirm
from keepgain.store.keeps import Carried
from keepgain.store.records import Outcome
from keepgain.store.state import RunState

OWNERS, TRIES, NOISE = 4000, 6, 0.03


def is_confirmed(rng, calibration, pairs, gain, failures):
    """The verdicts on one set of fresh pairs: at the usual bar, and at the bar after so many failures."""
    before, after = ([level * rng.gauss(1, NOISE) for _ in range(pairs)] for level in (100, 100 * (1 - gain)))
    found = confirm(calibration, before, after)
    outcome = Outcome("confirmed" if found.confirmed else "unconfirmed", "", found.gain, found.low, found.high)
    raised = under_raised_bar(RunState(carried=Carried(failures=failures)), outcome)
    return found.confirmed, raised.verdict == "confirmed"


def main():
    rng, rows = random.Random(1), []
    values = [rng.gauss(100, 100 * NOISE) for _ in range(20)]
    calibration = calibrate(
        values, 0.1, direction="lower", min_gain=None, rule="sequential", cost="auto", statistic="median"
    )
    for pairs in (8, 30):
        owners = [[is_confirmed(rng, calibration, pairs, 0.0, k) for k in range(TRIES)] for _ in range(OWNERS)]
        shares = [fmean(tries[0][0] for tries in owners)]
        shares += [fmean(any(verdicts[bar] for verdicts in tries) for tries in owners) for bar in (0, 1)]
        real = [is_confirmed(rng, calibration, pairs, 0.05, 1) for _ in range(OWNERS // 4)]
        shares += [fmean(verdicts[bar] for verdicts in real) for bar in (0, 1)]
        rows.append([pairs, *(f"{100 * share:.1f}" for share in shares)])
    useless = ["useless, 1 try, %", f"{TRIES} tries, fixed bar", f"{TRIES} tries, raised bar"]
    table(["pairs", *useless, "+5%, first try", "+5%, second try"], rows)


if __name__ == "__main__":
    main()
