"""Ways out of a verdict's problems. Each is tried before it is advised."""

from dataclasses import replace

from deltalab.errors import Refused
from deltalab.measurement.measure import measure
from deltalab.measurement.verdict import Remedies, Verdict, judge
from deltalab.model.graph import Model


def with_remedies(verdict: Verdict, model: Model, ram_budget: int | None, compiler: str) -> Verdict:
    device, own = verdict.device, verdict.measurement.stride

    def tried(stride: int, budget: int | None) -> Verdict | None:
        try:
            found = measure(model, stride, budget, core=device.target, compiler=compiler)
        except Refused:
            return None
        return judge(found, device, verdict.given)

    def keeps_up(stride: int) -> bool:
        other = tried(stride, within)
        slower = verdict.cycles / verdict.estimated_cycles  # as the user's board is
        return other is not None and other.load.worst * slower <= 1

    budget = stride = None
    if verdict.free_ram < 0:
        room = verdict.measurement.ram_bytes + verdict.free_ram
        budget = room if tried(own, room) else None
    within = budget or ram_budget  # so that the two remedies work together
    # The work for each sample is least at the window, unless a budget rules that plan out.
    if verdict.load.worst > 1 and own < model.window and (within or keeps_up(model.window)):
        larger = [2**n for n in range(own.bit_length(), (model.window - 1).bit_length())]
        stride = next(filter(keeps_up, [*larger, model.window]), None)
    return replace(verdict, remedies=Remedies(budget, stride), ram_budget=ram_budget)
